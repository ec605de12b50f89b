-- Raises unless the calling function was itself called by one of `callers`. It guards a function with the owner's
-- rights that trusts its arguments, and that a level can execute only because `callers` run with the user's rights.
--
-- Both calls must be assignments. Their lines of the call stack then differ only in the function and the line
-- number, in any language, and no statement or name that a user writes can read the same.
CREATE OR REPLACE FUNCTION @schema@._only_for(VARIADIC callers text[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    varying constant text := '@schema@\.\w+\([^)]*\)|[0-9]';
    stack text;
    frames text[];
BEGIN
    GET DIAGNOSTICS stack = PG_CONTEXT;
    frames := string_to_array(stack, E'\n');
    IF substring(frames[3] FROM '@schema@\.(\w+)\(') = ANY (callers)
       AND regexp_replace(frames[3], varying, '', 'g') = regexp_replace(frames[2], varying, '', 'g') THEN
        RETURN true;
    END IF;
    RAISE EXCEPTION 'outbox: this function is private to %', array_to_string(callers, ' and ')
        USING ERRCODE = 'insufficient_privilege';
END
$$;
