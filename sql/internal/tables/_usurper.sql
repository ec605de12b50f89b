-- The other table that has the name by which a tracked one is known, or NULL.
CREATE OR REPLACE FUNCTION @schema@._usurper(entry @schema@.tracked) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    name text := coalesce((SELECT m.known_as FROM @schema@.table_memory m WHERE m.aggregate_type = entry.aggregate_type),
                          entry.aggregate_type);
BEGIN
    IF @schema@._table_name(entry.rel) = name THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT c.oid FROM pg_namespace n
            JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = substr(name, length(n.nspname) + 2)::name
            WHERE starts_with(name, n.nspname || '.') AND c.relkind IN ('r', 'p') LIMIT 1);
END
$$;
