-- Closes the open findings behind these suspects of a run, now that they are resolved.
CREATE OR REPLACE FUNCTION @schema@._verify_close(run uuid, ids bigint[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    s @schema@.suspect;
BEGIN
    FOR s IN SELECT * FROM @schema@.suspect x WHERE x.run = _verify_close.run AND x.id = ANY (ids) LOOP
        DELETE FROM @schema@.finding f
        WHERE (f.stream, f.stream_seq, f.event_id, f.kind) = (s.stream, coalesce(s.stream_seq, 0), s.event_id, s.kind);
    END LOOP;
END
$$;
