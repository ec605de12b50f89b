DO $$
DECLARE
    version integer := 0;
    checksums text := '';
BEGIN
    IF to_regproc('@schema@.installed') IS NOT NULL THEN
        SELECT i.version, array_to_string(i.checksums, ',') INTO version, checksums FROM @schema@.installed() i;
    ELSIF EXISTS (SELECT FROM pg_proc p WHERE p.oid = to_regprocedure('@schema@._manifest()')
                  AND strpos(p.prosrc, current_setting('outbox.build')) > 0) THEN
        -- This build installed the schema, and `installed` was dropped.
        version := current_setting('outbox.target_version');
        checksums := current_setting('outbox.expected_checksums');
    END IF;
    IF version <> current_setting('outbox.expected_version')::integer THEN
        RAISE EXCEPTION 'outbox: this script starts from schema version %, but the database is at %',
            current_setting('outbox.expected_version'), version
            USING HINT = format('Print the right one with: outboxd migrate --print --from %s', version);
    ELSIF checksums <> current_setting('outbox.expected_checksums') THEN
        RAISE EXCEPTION 'outbox: the checksums of the installed migrations differ from those of this script';
    -- An older snapshot would hide the events that were committed while the upgrade waited for its locks.
    ELSIF version BETWEEN 1 AND current_setting('outbox.target_version')::integer - 1
          AND current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE EXCEPTION 'outbox: an upgrade needs a READ COMMITTED transaction, and this one is %',
            upper(current_setting('transaction_isolation'))
            USING HINT = 'Begin with SET TRANSACTION ISOLATION LEVEL READ COMMITTED, or run `outboxd migrate`.';
    END IF;
END
$$;
