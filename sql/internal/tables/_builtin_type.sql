-- The type of this name if PostgreSQL itself defines it, else NULL. The caller pins search_path.
CREATE OR REPLACE FUNCTION @schema@._builtin_type(name text) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- Looking a qualified name up would need a right to its schema.
    IF strpos(name, '.') > 0 THEN
        RETURN NULL;
    END IF;
    RETURN CASE WHEN name::regtype::oid < 10000 THEN name::regtype::oid END;
END
$$;
