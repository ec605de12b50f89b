-- Starts a new epoch and returns it. Publishers do this when the database may have gone back in time.
-- Events from before a restore may have reached consumers already, so they keep their epoch and count as duplicates there.
CREATE OR REPLACE FUNCTION @schema@.new_epoch(reason text, at_least integer DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ignored boolean := @schema@._keep_in_step();
    inherited bigint := CASE WHEN @schema@._home_standing() = 'home' THEN 0
                             ELSE greatest(pg_sequence_last_value('@schema@.inherited'), 0) END;
    started integer;
BEGIN
    PERFORM @schema@._check_name('reason', reason);
    UPDATE @schema@.instance
    SET epoch = greatest(epoch + 1, at_least), revision = revision + 1, inherited_through = inherited,
        inherited_epoch = CASE WHEN inherited_through = inherited THEN inherited_epoch ELSE epoch END
    RETURNING epoch INTO started;
    UPDATE @schema@.mirrored SET doubt = 'the database may have gone back in time, and the copy may have changes that it lost',
                                 doubted_at = clock_timestamp()
    -- In the order of _mirror_report, so that the two cannot deadlock.
    WHERE copy = ANY (ARRAY(SELECT m.copy FROM @schema@.mirrored m ORDER BY m.copy FOR NO KEY UPDATE));
    PERFORM @schema@._write_journal('epoch', NULL, jsonb_build_object('epoch', started, 'reason', reason));
    PERFORM @schema@._request_scan();
    PERFORM @schema@._make_durable();
    RETURN started;
END
$$;
