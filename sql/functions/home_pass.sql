-- Ends the home check of the run `boot`, with what the streams showed (see home_judge). `whole` is false if a stream
-- may have held more than could be read. Returns the epoch that it started, with the reason, if it started one.
-- Access: publisher
CREATE OR REPLACE FUNCTION outbox.home_pass(boot bigint, whole boolean, known_epoch integer, unknown_epoch integer,
                                            unknown_us bigint) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    own outbox.standing;
    reason text;
    lowest integer := unknown_epoch + 1;
    started integer;
BEGIN
    SELECT * INTO own FROM outbox.standing FOR UPDATE;
    IF outbox.current_boot() <> boot OR outbox.home_standing() <> 'unchecked' OR NOT outbox.home_is_here() THEN
        RETURN NULL;
    ELSIF NOT own.confirmed AND to_timestamp(unknown_us / 1e6) > outbox.primary_since() THEN
        PERFORM outbox.home_raise_doubt('another database has published under its source since this server started', false);
        RETURN NULL;
    END IF;

    IF NOT whole OR own.confirmed AND NOT EXISTS (SELECT FROM outbox.checkpoint) AND unknown_epoch = 0 THEN
        reason := 'the streams cannot show that the database has not gone back in time';
        -- Forgotten epochs may have left no trace either. Each began by counting up, or at an earlier second.
        lowest := greatest(lowest, extract(epoch FROM clock_timestamp() - timestamptz '2026-01-01Z')::integer);
    ELSIF unknown_epoch >= greatest((SELECT i.epoch FROM outbox.instance i), known_epoch) THEN
        reason := 'the database has gone back in time: the stream holds events that it does not know';
    END IF;
    IF reason IS NOT NULL THEN
        -- No emit has seen the server start, so only a backend crashed, and every event so far is as it was.
        IF NOT own.confirmed AND own.checked_boot IS NOT NULL AND pg_sequence_last_value('outbox.inherited') = -1 THEN
            PERFORM setval('outbox.inherited', outbox.relay_peek());
        END IF;
        -- An inherited event must not come in a lower epoch than the one before it.
        UPDATE outbox.instance i SET epoch = known_epoch WHERE i.epoch < known_epoch;
        started := outbox.new_epoch(reason, lowest);
    END IF;
    UPDATE outbox.standing SET checked_boot = boot, checked_at = clock_timestamp(), confirmed = false;
    PERFORM outbox.keep_in_step(), setval('outbox.inherited', -1), outbox.make_durable();
    RETURN json_build_object('epoch', started, 'reason', reason);
END
$$;
