-- Starts a new epoch and returns it. Publishers do this when the database may have gone back in time.
-- Events that it inherited may have reached consumers already, so they keep their epoch and count as duplicates there.
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.new_epoch(reason text, at_least integer DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ignored boolean := outbox.keep_in_step();
    inherited bigint := CASE WHEN outbox.home_standing() = 'home' THEN 0
                             ELSE greatest(pg_sequence_last_value('outbox.inherited'), 0) END;
    started integer;
BEGIN
    PERFORM outbox.check_name('reason', reason);
    UPDATE outbox.instance
    SET epoch = greatest(epoch + 1, at_least), revision = revision + 1, inherited_through = inherited,
        inherited_epoch = CASE WHEN inherited_through = inherited THEN inherited_epoch ELSE epoch END
    RETURNING epoch INTO started;
    PERFORM outbox.note('epoch', NULL, jsonb_build_object('epoch', started, 'reason', reason));
    PERFORM outbox.wake();
    PERFORM outbox.make_durable();
    RETURN started;
END
$$;
