-- Changes a shared setting; NULL restores its default. Running publishers follow.
CREATE OR REPLACE FUNCTION @schema@.configure(name text, value text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known record;
    previous text;
BEGIN
    SELECT * INTO known FROM @schema@._setting_list() l WHERE l.name = replace(lower(btrim(configure.name)), '-', '_');
    IF NOT FOUND THEN
        PERFORM @schema@._reject('name', format('must be one of %s, not %s',
            (SELECT string_agg(l.name, ', ') FROM @schema@._setting_list() l),
            coalesce(to_json(left(name, 80)), 'null')));
    END IF;
    value := @schema@._check_setting(known.name, known.kind, coalesce(value, known.default_value));
    PERFORM @schema@._reseed(), @schema@._restore_settings();
    previous := @schema@._get_setting(known.name);
    PERFORM @schema@._home_allow_setting(known.name, previous, value);
    -- Stored even when it is the default, so that a later release's default cannot change it.
    INSERT INTO @schema@.setting VALUES (known.name, configure.value)
    ON CONFLICT ON CONSTRAINT setting_pkey DO UPDATE SET value = excluded.value;
    -- No stream can have been created for an outbox that this transaction installs.
    IF starts_with(known.name, 'stream_') AND (SELECT i.installed_at <> now() FROM @schema@.instance i) THEN
        RAISE WARNING 'outbox: % counts only when a stream is created. If % exists, it does not change: edit it '
                      'in NATS. `outboxd doctor` shows the difference.', known.name, @schema@._get_setting('stream');
    END IF;
    IF value IS DISTINCT FROM previous THEN
        PERFORM @schema@._write_journal('configure', NULL, jsonb_build_object('name', known.name, 'from', previous, 'to', value));
        IF known.name = 'stream' THEN
            PERFORM @schema@._replace_stream(previous, value);
        END IF;
        PERFORM @schema@._raise_revision();
    END IF;
    PERFORM @schema@._keep_settings();
END
$$;
