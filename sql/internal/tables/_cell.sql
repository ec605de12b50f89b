-- One value as JSON text, or NULL. What JSON would not keep exactly is a string of its text form.
--
-- This and _key_part run with the outbox owner's rights on other people's types, so they never cast a value,
-- and give to_json only built-in types: either could call a function of the type's owner. concat uses the
-- type's output function, which only a superuser can define. The caller pins the settings that it reads.
CREATE OR REPLACE FUNCTION @schema@._cell(value anyelement) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    -- coalesce takes a domain to its base type.
    base regtype := pg_typeof(coalesce(value, NULL));
    printed text;
BEGIN
    IF @schema@._is_plain_type(base) OR base = ANY ('{json, jsonb}'::regtype[]) THEN
        RETURN to_json(value)::text;
    END IF;
    printed := concat(value);
    -- An array whose bounds do not start at 1 begins with them.
    IF starts_with(printed COLLATE "C", '{') THEN
        IF @schema@._is_plain_array(base) THEN
            RETURN to_json(value)::text;
        ELSIF (SELECT t.typcategory = 'A' AND t.typdelim = ',' FROM pg_type t WHERE t.oid = base) THEN
            RETURN to_json(printed::text[])::text;
        END IF;
    END IF;
    RETURN to_json(printed)::text;
END
$$;
