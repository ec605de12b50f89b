-- The arguments of a table's row trigger, or NULL if it has none.
CREATE OR REPLACE FUNCTION @schema@._trigger_arguments(rel regclass, trigger name DEFAULT '@schema@_track') RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rest bytea := (SELECT g.tgargs FROM pg_trigger g WHERE g.tgrelid = rel AND g.tgname = trigger);
    arguments text[];
    stop integer;
BEGIN
    WHILE octet_length(rest) > 0 LOOP
        stop := position(decode('00', 'hex') IN rest);
        arguments := arguments || convert_from(substr(rest, 1, stop - 1), getdatabaseencoding());
        rest := substr(rest, stop + 1);
    END LOOP;
    RETURN arguments;
END
$$;
