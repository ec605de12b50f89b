DO $$
BEGIN
    IF getdatabaseencoding() = 'MULE_INTERNAL' THEN
        RAISE EXCEPTION 'outbox: the server encoding MULE_INTERNAL cannot be converted to UTF-8';
    END IF;
    -- Someone who may not create schemas can be given an empty one.
    IF to_regnamespace('@schema@') IS NULL THEN
        CREATE SCHEMA @schema@;
    ELSIF EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace('@schema@'))
          OR EXISTS (SELECT FROM pg_proc WHERE pronamespace = to_regnamespace('@schema@')) THEN
        RAISE EXCEPTION 'outbox: a schema named @schema@ exists, and holds objects that outboxd did not install'
            USING HINT = 'An outbox needs a schema of its own: give another with --schema.';
    END IF;
END
$$;
