-- The heartbeat's part in knowing the home. A tenant made from a template gets a source of its own here.
CREATE OR REPLACE FUNCTION outbox.home_beat() RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    ignored boolean := outbox.keep_in_step();
    home jsonb := outbox.home_status();
BEGIN
    IF home ->> 'state' = 'unchecked' AND NOT outbox.home_is_here() THEN
        PERFORM FROM outbox.standing FOR UPDATE;
        IF NOT outbox.home_is_here() AND outbox.home_is_template() THEN
            PERFORM outbox.home_start_anew();
            PERFORM outbox.note('confirm', NULL, jsonb_build_object('as', 'template', 'source', outbox.get_setting('source')));
        END IF;
        home := outbox.home_status();
    END IF;
    IF home ->> 'state' = 'home' THEN
        UPDATE outbox.standing s SET used = true WHERE NOT s.used AND EXISTS (SELECT FROM outbox.counter);
    END IF;
    RETURN home;
END
$$;
