-- Changes a shared setting; NULL restores its default. Running publishers follow.
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.configure(name text, value text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known record;
    previous text;
BEGIN
    SELECT * INTO known FROM outbox.setting_list() l WHERE l.name = replace(lower(btrim(configure.name)), '-', '_');
    IF NOT FOUND THEN
        PERFORM outbox.reject('name', format('must be one of %s, not %s',
            (SELECT string_agg(l.name, ', ') FROM outbox.setting_list() l),
            coalesce(to_json(left(name, 80)), 'null')));
    END IF;
    value := outbox.check_setting(known.name, known.kind, coalesce(value, known.default_value));
    previous := outbox.get_setting(known.name);
    PERFORM outbox.home_allow_setting(known.name, previous, value);
    -- Stored even when it is the default, so that a later release's default cannot change it.
    INSERT INTO outbox.setting VALUES (known.name, configure.value)
    ON CONFLICT ON CONSTRAINT setting_pkey DO UPDATE SET value = excluded.value;
    -- No stream can have been created for an outbox that this transaction installs.
    IF starts_with(known.name, 'stream_') AND (SELECT i.installed_at <> now() FROM outbox.instance i) THEN
        RAISE WARNING 'outbox: % counts only when a stream is created. If % exists, it does not change: edit it '
                      'in NATS. `outboxd doctor` shows the difference.', known.name, outbox.get_setting('stream');
    END IF;
    IF value IS DISTINCT FROM previous THEN
        PERFORM outbox.note('configure', NULL, jsonb_build_object('name', known.name, 'from', previous, 'to', value));
        IF known.name = 'stream' THEN
            PERFORM outbox.enlist_stream(value);
        END IF;
        PERFORM outbox.revise();
    END IF;
END
$$;
