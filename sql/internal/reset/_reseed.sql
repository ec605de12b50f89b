-- Has the outbox go on after its tables were emptied: with its settings and routes, and under a new source.
-- The events that were emitted since then stay. False if seed rows are missing, and it is too early to put them back.
CREATE OR REPLACE FUNCTION @schema@._reseed() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF @schema@._kept_settings() IS NULL THEN
        RETURN true;
    ELSIF @schema@._is_emptied() THEN
        -- Of several callers, the first does it.
        LOCK TABLE @schema@.instance IN EXCLUSIVE MODE;
        IF @schema@._is_emptied() THEN
            -- A publisher may have written to tables that were emptied before the others.
            PERFORM @schema@._forget_deliveries();
            PERFORM @schema@._seed();
            PERFORM @schema@._home_start_anew();
            PERFORM @schema@._write_journal('reset', NULL, jsonb_build_object(
                'source', @schema@._get_setting('source'), 'reason', 'the tables were emptied'));
        END IF;
    END IF;
    IF NOT (EXISTS (SELECT FROM @schema@.instance) AND EXISTS (SELECT FROM @schema@.lane)
            AND EXISTS (SELECT FROM @schema@.setting s WHERE s.name = 'source')) THEN
        RETURN false;
    END IF;
    -- These two may be emptied after all the others.
    PERFORM @schema@._restore_settings();
    IF NOT EXISTS (SELECT FROM @schema@.stream) THEN
        PERFORM @schema@._enlist_streams();
    END IF;
    RETURN true;
END
$$;
