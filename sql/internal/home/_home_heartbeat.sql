-- Returns _home_status for a heartbeat. If the database was made from an unused template, it first gets a source of its own.
CREATE OR REPLACE FUNCTION @schema@._home_heartbeat() RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    ignored boolean := @schema@._keep_in_step();
    home jsonb := @schema@._home_status();
BEGIN
    IF home ->> 'state' = 'unchecked' AND NOT @schema@._home_is_here() THEN
        PERFORM FROM @schema@.standing FOR UPDATE;
        IF NOT @schema@._home_is_here() AND @schema@._home_is_template() THEN
            PERFORM @schema@._home_start_anew();
            PERFORM @schema@._write_journal('confirm', NULL, jsonb_build_object('as', 'template', 'source', @schema@._get_setting('source')));
        END IF;
        home := @schema@._home_status();
    END IF;
    IF home ->> 'state' = 'home' THEN
        UPDATE @schema@.standing s SET used = true WHERE NOT s.used AND EXISTS (SELECT FROM @schema@.counter);
    END IF;
    RETURN home;
END
$$;
