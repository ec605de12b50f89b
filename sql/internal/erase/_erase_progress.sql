-- What is still queued of an aggregate that is being erased, up to the number `through` (NULL for all):
--   queued    how many deliveries
--   served    whether any publisher has a running lease
--   held      whether a publisher may have the content of one in memory, or on the way to the stream,
--             even if its lease has run out
--   parked, last_error   why they do not go
CREATE OR REPLACE FUNCTION @schema@._erase_progress(aggregate_type text, aggregate_id text, through bigint) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
#variable_conflict use_variable
DECLARE
    own_ref bigint := (SELECT c.ref FROM @schema@._counter_of(aggregate_type, aggregate_id) c);
    begun @schema@.erasure := (
        SELECT e FROM @schema@.erasure e WHERE e.aggregate_type = aggregate_type COLLATE "C" AND e.aggregate_id = aggregate_id COLLATE "C");
    served boolean := EXISTS (SELECT FROM @schema@.publisher p WHERE p.expires_at > clock_timestamp());
    trouble @schema@._isolated := (SELECT a FROM @schema@._isolated a WHERE a.ref = own_ref);
BEGIN
    RETURN (SELECT json_build_object(
        'queued', count(*), 'served', served,
        'held', ((begun.exposed OR EXISTS (SELECT FROM @schema@.publisher)) AND min(q.pos) <= begun.fetched_pos) IS TRUE,
        'parked', trouble.parked IS TRUE,
        'last_error', coalesce(trouble.reason, (@schema@._stream_of(aggregate_type)).last_error))
    FROM @schema@._queued q WHERE q.ref = own_ref AND q.seq <= coalesce(through, q.seq));
END
$$;
