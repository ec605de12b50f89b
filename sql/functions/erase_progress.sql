-- What is still queued of an aggregate that is being erased, up to the number `through` (NULL for all):
--   queued    how many deliveries
--   served    whether any publisher has a running lease
--   held      whether a publisher may have the content of one in memory, or on the way to the stream,
--             even if its lease has run out
--   parked, last_error   why they do not go
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.erase_progress(aggregate_type text, aggregate_id text, through bigint) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    own_ref bigint := (SELECT c.ref FROM outbox.counter c
                       WHERE c.aggregate_type = erase_progress.aggregate_type COLLATE "C"
                         AND c.aggregate_id = erase_progress.aggregate_id COLLATE "C");
    begun outbox.erasure := (SELECT e FROM outbox.erasure e
                             WHERE e.aggregate_type = erase_progress.aggregate_type COLLATE "C"
                               AND e.aggregate_id = erase_progress.aggregate_id COLLATE "C");
    served boolean := EXISTS (SELECT FROM outbox.publisher p WHERE p.expires_at > clock_timestamp());
    trouble outbox.aside := (SELECT a FROM outbox.aside a WHERE a.ref = own_ref);
BEGIN
    RETURN (SELECT json_build_object(
        'queued', count(*), 'served', served,
        'held', ((begun.exposed OR EXISTS (SELECT FROM outbox.publisher)) AND min(q.pos) <= begun.fetched_pos) IS TRUE,
        'parked', trouble.ref IS NOT NULL AND trouble.retry_at IS NULL,
        'last_error', coalesce(trouble.reason, (outbox.stream_of(aggregate_type)).last_error))
    FROM outbox.queue q WHERE q.ref = own_ref AND q.seq <= coalesce(through, q.seq));
END
$$;
