-- What a process needs before it prunes: whose positions to read, in which streams, as of one revision.
-- `last` is the newest id so far, at which a command stops even while events keep expiring.
-- Access: operator publisher
CREATE OR REPLACE FUNCTION outbox.prune_plan() RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN json_build_object(
        'revision', (SELECT i.revision FROM outbox.instance i),
        'last', (SELECT p.last_value FROM outbox.position p),
        'forever', outbox.get_setting('retention') = 'forever',
        'hold_consumers', ARRAY(
            SELECT DISTINCT unnest(string_to_array(nullif(outbox.get_setting('hold_consumers'), 'none'), ','))),
        'streams', (SELECT json_agg(json_build_object(
                        'id', s.id, 'name', s.name,
                        'sent_seq', (SELECT r.stream_seq FROM outbox.receipt r WHERE r.stream = s.id AND NOT r.lost
                                     ORDER BY r.stream_seq DESC LIMIT 1),
                        'in_use', s.name = outbox.get_setting('stream')
                                  OR s.name IN (SELECT r.stream FROM outbox.routing r)) ORDER BY s.id)
                    FROM outbox.stream s));
END
$$;
