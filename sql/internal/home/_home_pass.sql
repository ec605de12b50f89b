-- Ends the home check of the run `boot`, with what the streams showed (see _home_judge). `whole` is false if a stream
-- may have held more than could be read. Returns the epoch that it started, with the reason, if it started one.
CREATE OR REPLACE FUNCTION @schema@._home_pass(boot bigint, whole boolean, known_epoch integer, unknown_epoch integer,
                                               unknown_us bigint) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own @schema@.standing;
    reason text;
    lowest integer := unknown_epoch + 1;
    started integer;
BEGIN
    SELECT * INTO own FROM @schema@.standing FOR UPDATE;
    IF @schema@._current_boot() <> boot OR @schema@._home_standing() <> 'unchecked' OR NOT @schema@._home_is_here() THEN
        RETURN NULL;
    ELSIF NOT own.confirmed AND to_timestamp(unknown_us / 1e6) > @schema@._primary_since() THEN
        PERFORM @schema@._home_raise_doubt('another database has published under its source since this server started', false);
        RETURN NULL;
    END IF;

    IF NOT whole OR own.confirmed AND NOT EXISTS (SELECT FROM @schema@.checkpoint) AND unknown_epoch = 0 THEN
        reason := 'the streams cannot show that the database has not gone back in time';
        -- Forgotten epochs may have left no trace either. Each began by counting up, or at an earlier second.
        lowest := greatest(lowest, extract(epoch FROM clock_timestamp() - timestamptz '2026-01-01Z')::integer);
    ELSIF unknown_epoch >= greatest((SELECT i.epoch FROM @schema@.instance i), known_epoch) THEN
        reason := 'the database has gone back in time: the stream holds events that it does not know';
    END IF;
    IF reason IS NOT NULL THEN
        -- No emit has seen the server start, so only a backend crashed, and every event so far is as it was.
        IF NOT own.confirmed AND own.checked_boot IS NOT NULL AND pg_sequence_last_value('@schema@.inherited') = -1 THEN
            PERFORM setval('@schema@.inherited', @schema@._last_position());
        END IF;
        -- An inherited event must not come in a lower epoch than the one before it.
        UPDATE @schema@.instance i SET epoch = known_epoch WHERE i.epoch < known_epoch;
        started := @schema@.new_epoch(reason, lowest);
    END IF;
    UPDATE @schema@.standing SET checked_boot = boot, checked_at = clock_timestamp(), confirmed = false;
    PERFORM @schema@._keep_in_step(), setval('@schema@.inherited', -1), @schema@._make_durable();
    RETURN json_build_object('epoch', started, 'reason', reason);
END
$$;
