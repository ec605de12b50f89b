-- Prunes what may go among the first events with ids in (after, through]. Returns the id up to which
-- it looked, what went, and a description of what stayed. The caller holds _prune_lock.
CREATE OR REPLACE FUNCTION @schema@._prune_range(after bigint, through bigint, expired timestamptz, cutoff timestamptz,
                                                 cap timestamptz, quiet timestamptz, floors bigint[],
                                                 OUT looked bigint, OUT pruned json, OUT kept @schema@.prune_leftover)
LANGUAGE plpgsql AS $$
DECLARE
    held_since timestamptz := (SELECT min(h.since) FROM @schema@.named_hold h);
    troubled smallint[];
    seen record;
    locked bigint[];
    deletable bigint[];
BEGIN
    -- No loss can be declared between this look at the streams and the commit.
    LOCK TABLE @schema@.stream IN ROW SHARE MODE;
    troubled := ARRAY(SELECT s.id FROM @schema@.stream s WHERE s.state <> 'ok');

    -- An aggregate's kept numbers have no gap, so an event is its oldest if the number before is gone.
    SELECT max(v.id) AS last, count(*) AS events, sum(v.bytes) AS bytes,
           array_agg(v.id) FILTER (WHERE v.goes) AS ids, array_agg(v.ref) FILTER (WHERE v.goes) AS refs,
           array_agg(v.seq) FILTER (WHERE v.goes) AS seqs,
           min(v.id) FILTER (WHERE NOT v.goes) - 1 AS kept_after, max(v.id) FILTER (WHERE NOT v.goes) AS kept_through,
           min(v.created_at) FILTER (WHERE NOT v.goes) AS kept_oldest, min(v.held_seq) AS held_seq,
           CASE WHEN bool_and(v.goes OR v.held_seq IS NOT NULL) AND min(v.held_stream) = max(v.held_stream)
                THEN min(v.held_stream) END AS held_stream
    INTO seen
    FROM (SELECT u.*, bool_and(u.free AND (u.follows OR u.seq = 1 OR (
                     SELECT true FROM @schema@.event p WHERE p.ref = u.ref AND p.seq = u.seq - 1) IS NULL))
                 OVER (PARTITION BY u.ref ORDER BY u.seq ROWS UNBOUNDED PRECEDING) AS goes
          FROM (SELECT w.*, (lag(w.seq) OVER (PARTITION BY w.ref ORDER BY w.seq) = w.seq - 1) IS TRUE AS follows
                FROM @schema@._prune_window(after, through, expired, cutoff, cap, quiet, held_since, floors,
                                            troubled) w) u) v;
    looked := CASE WHEN seen.events = 500 OR seen.bytes >= 2000000 THEN seen.last ELSE through END;
    kept := ROW(seen.kept_through, seen.kept_after, NULL::xid8, seen.held_stream, seen.held_seq, seen.kept_oldest);

    IF seen.ids IS NOT NULL THEN
        locked := ARRAY(SELECT e.id FROM @schema@.event e WHERE e.id = ANY (seen.ids) FOR UPDATE SKIP LOCKED);
        -- A new snapshot: a requeue that came before the locks is seen now, and a later one waits.
        IF cardinality(locked) = cardinality(seen.ids) AND NOT EXISTS (SELECT FROM @schema@._resends) THEN
            deletable := locked;
        ELSE
            deletable := ARRAY(
                SELECT v.id FROM (
                    SELECT c.id, bool_and(c.id IN (SELECT unnest(locked)) AND (
                               SELECT true FROM @schema@._resends q WHERE q.ref = c.ref AND q.seq = c.seq) IS NULL)
                           OVER (PARTITION BY c.ref ORDER BY c.seq ROWS UNBOUNDED PRECEDING) AS goes
                    FROM unnest(seen.ids, seen.refs, seen.seqs) c (id, ref, seq)) v
                WHERE v.goes);
        END IF;
        IF cardinality(deletable) < cardinality(seen.ids) THEN
            kept := ROW(looked, after, NULL::xid8, NULL::smallint, NULL::bigint, NULL::timestamptz);
        END IF;
        IF cardinality(deletable) > 0 THEN
            pruned := @schema@._prune_events(deletable, floors);
        END IF;
    END IF;
END
$$;
