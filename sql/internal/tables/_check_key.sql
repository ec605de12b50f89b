-- Raises unless the table's primary key names one row at every moment, in a form that can be made canonical.
CREATE OR REPLACE FUNCTION @schema@._check_key(rel regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    key pg_constraint := (SELECT c FROM pg_constraint c WHERE c.conrelid = rel AND c.contype = 'p');
    problem text := CASE
        WHEN key.oid IS NULL THEN 'has no primary key, so its rows cannot be told apart'
        WHEN key.condeferrable THEN 'has a deferrable primary key, so two rows can hold one key for a while'
        WHEN key.conexclop IS NOT NULL THEN 'has a primary key WITHOUT OVERLAPS, which has no order'
        WHEN EXISTS (SELECT FROM pg_attribute a JOIN pg_collation l ON l.oid = a.attcollation
                     WHERE a.attrelid = rel AND a.attnum = ANY (key.conkey) AND NOT l.collisdeterministic)
            THEN 'has a primary key with a nondeterministic collation, so one row can have many ids' END;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE EXCEPTION 'outbox: table % %', rel, problem USING ERRCODE = 'invalid_parameter_value';
    END IF;
END
$$;
