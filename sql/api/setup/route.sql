-- Sends one aggregate type to a stream that exists already. A NULL stream removes the route.
CREATE OR REPLACE FUNCTION @schema@.route(aggregate_type text, stream text, subject text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@._check_name('aggregate_type', aggregate_type);
    IF subject IS NOT NULL THEN
        subject := @schema@._check_setting('subject', 'subject', subject);
    END IF;
    stream := @schema@._check_setting('stream', 'stream', stream)
        WHERE stream IS NOT NULL OR subject IS NOT NULL;
    PERFORM @schema@._reseed(), @schema@._restore_settings();
    PERFORM @schema@._enlist_stream(coalesce(stream, @schema@._get_setting('stream')));
    DELETE FROM @schema@.routing r WHERE r.aggregate_type = route.aggregate_type;
    IF stream IS NOT NULL THEN
        IF (SELECT count(*) FROM @schema@.routing) >= 1024 THEN
            PERFORM @schema@._reject('aggregate_type', 'would be route number 1025, and the limit is 1024');
        END IF;
        INSERT INTO @schema@.routing VALUES (route.aggregate_type, route.stream, route.subject);
    END IF;
    PERFORM @schema@._keep_settings();
    PERFORM @schema@._write_journal('route', NULL,
                                    jsonb_build_object('aggregate_type', aggregate_type, 'stream', stream, 'subject', subject));
END
$$;
