-- Closes the open findings behind these suspects of a run, now that they are resolved.
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.verify_close(run uuid, ids bigint[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    s outbox.suspect;
BEGIN
    FOR s IN SELECT * FROM outbox.suspect x WHERE x.run = verify_close.run AND x.id = ANY (ids) LOOP
        DELETE FROM outbox.finding f
        WHERE (f.stream, f.stream_seq, f.event_id, f.kind) = (s.stream, coalesce(s.stream_seq, 0), s.event_id, s.kind);
    END LOOP;
END
$$;
