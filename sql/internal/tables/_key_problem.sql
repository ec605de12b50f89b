-- Why a table's key cannot give its rows their aggregate ids, or NULL. `choice` is a present one.
CREATE OR REPLACE FUNCTION @schema@._key_problem(rel regclass, choice jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    key record;
    numbers integer[] := @schema@._key_numbers(rel);
BEGIN
    SELECT i.indimmediate, i.indisexclusion INTO key FROM pg_index i WHERE i.indexrelid = (SELECT @schema@._key_index(rel));
    RETURN CASE
        WHEN NOT FOUND THEN 'has no primary key or replica identity index, so its rows cannot be told apart'
        WHEN NOT key.indimmediate THEN 'has a deferrable primary key, so two rows can hold one key for a while'
        WHEN key.indisexclusion THEN 'has a primary key WITHOUT OVERLAPS, which has no order'
        WHEN EXISTS (SELECT FROM pg_attribute a JOIN pg_collation l ON l.oid = a.attcollation
                     WHERE a.attrelid = rel AND a.attnum = ANY (numbers) AND NOT l.collisdeterministic)
            THEN 'has a key with a nondeterministic collation, so one row can have many ids'
        ELSE (SELECT format('has the withheld column %I in its primary key or replica identity', c.name)
              FROM @schema@._choice_columns(choice) c WHERE c.number = ANY (numbers) AND NOT c.published LIMIT 1) END;
END
$$;
