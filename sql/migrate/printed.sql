-- Runs the steps that service/store/printed.c declares before this, and then puts back each setting that they changed.
    caller_path pg_catalog.text DEFAULT pg_catalog.current_setting('search_path');
    settings pg_catalog.jsonb;
    script pg_catalog.text;
    step pg_catalog.text;
BEGIN
    -- Only a statement that is a transaction by itself can ask for another.
    IF may_commit AND pg_catalog.current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       AND pg_catalog.statement_timestamp() = pg_catalog.transaction_timestamp() THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    SET LOCAL search_path = pg_catalog, pg_temp;
    script = replace(replace(escaped, chr(13), ''), '~', chr(92));
    IF encode(sha256(convert_to(script, 'UTF8')), 'hex') <> checksum THEN
        RAISE EXCEPTION 'outbox: this script was changed after outboxd printed it'
            USING HINT = 'Print it again, and have your tool read the file as it is.';
    END IF;
    script = convert_from(decode(script, 'escape'), 'UTF8');

    -- Settings with a dot in their name are in no catalog.
    SELECT jsonb_object_agg(name, coalesce(current_setting(name, true), '')) INTO settings FROM (
        SELECT s.name FROM pg_settings s WHERE s.context = 'user'
        UNION
        SELECT m[2] FROM regexp_matches(script, '(SET LOCAL |set_config[(]'')([a-z_][a-z0-9_]*[.][a-z0-9_.]+)['' ]', 'g') m) known;
    FOREACH step IN ARRAY string_to_array(script, chr(12)) LOOP
        EXECUTE step;
        EXIT WHEN current_setting('outbox.stop', true) = 'true';
    END LOOP;
    PERFORM set_config(s.key, s.value, true) FROM jsonb_each_text(settings) s WHERE current_setting(s.key, true) <> s.value;
    PERFORM set_config('search_path', caller_path, true);
END
