-- One step of a dry run: judges the next events after an id that pruning would look at, and changes
-- nothing. NULL at the end. Each of `aggregates` says what would go, and whether an event of it would
-- stay; the caller remembers those, since nothing later of them would go.
CREATE OR REPLACE FUNCTION @schema@._prune_preview(floors bigint[], after bigint) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    troubled smallint[] := ARRAY(SELECT s.id FROM @schema@.stream s WHERE s.state <> 'ok');
    held_since timestamptz := (SELECT min(h.since) FROM @schema@.named_hold h);
    limits record := @schema@._prune_limits();
    low bigint;
    high bigint;
BEGIN
    SELECT greatest(l.after, _prune_preview.after), l.through INTO low, high
    FROM @schema@.prune_leftover l WHERE l.through > _prune_preview.after ORDER BY l.through LIMIT 1;
    IF NOT FOUND THEN
        low := greatest(after, @schema@._prune_start());
        high := @schema@._prune_reach(low, limits.cutoff);
    END IF;
    IF high IS NULL OR limits.expired = '-infinity' THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT json_build_object('next', coalesce(max(a.last), high), 'aggregates', json_agg(a)) FROM (
            SELECT v.ref, max(v.id) AS last, NOT bool_and(v.goes) AS stays, count(*) FILTER (WHERE v.goes) AS events,
                   sum(v.bytes) FILTER (WHERE v.goes) AS payload_bytes,
                   @schema@._audit_time(min(v.created_at) FILTER (WHERE v.goes)) AS oldest,
                   @schema@._audit_time(max(v.created_at) FILTER (WHERE v.goes)) AS newest,
                   count(*) FILTER (WHERE v.goes AND (v.created_at >= held_since OR floors <> '{}' AND (
                       SELECT true FROM @schema@._receipts r
                       WHERE r.event = v.id AND NOT r.lost AND r.stream_seq > floors[r.stream] LIMIT 1))) AS capped
            FROM (SELECT w.*, bool_and(w.free) OVER (PARTITION BY w.ref ORDER BY w.seq) AS goes
                  FROM @schema@._prune_window(low, high, limits.expired, limits.cutoff, limits.cap, limits.quiet,
                                              held_since, floors, troubled) w) v
            GROUP BY v.ref) a);
END
$$;
