-- Notes that the streams which these redacted events were sent to may still hold their content.
CREATE OR REPLACE FUNCTION outbox.note_unerased(ids bigint[]) RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    INSERT INTO outbox.unerased
    SELECT e.event_id, place.stream, now(), e.aggregate_type, e.aggregate_id, e.seq, e.created_at, e.event_type,
           e.marker, r.generation, r.epoch
    FROM unnest(ids) wanted (id),
    LATERAL (SELECT * FROM outbox.event x WHERE x.id = wanted.id LIMIT 1) e,
    LATERAL (SELECT max(x.generation) AS generation, min(x.epoch) AS epoch, array_agg(DISTINCT x.stream) AS streams
             FROM outbox.receipt x WHERE x.event = e.id) r,
    unnest(r.streams) place (stream)
    ON CONFLICT (event_id, stream) DO UPDATE SET noted_at = excluded.noted_at, generation = excluded.generation;
END
$$;
