-- The key's columns. `operators` is the schema of its index's operators, which a pinned search_path may lack.
-- `type` is what lies under any domains, without a length. Keys are read and compared as that: a domain over an enum
-- has no operators, and a cast to a domain can cut a key short, or refuse one that the table holds.
CREATE OR REPLACE FUNCTION @schema@._key_columns(rel regclass)
RETURNS TABLE (place bigint, name text, type text, operators text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    base oid;
    below oid;
BEGIN
    FOR place, name, below, operators IN
        SELECT k.place, a.attname, a.atttypid, o.opcnamespace::regnamespace
        FROM pg_index i, unnest(i.indkey::smallint[], i.indclass::oid[]) WITH ORDINALITY k (attnum, class, place),
             pg_attribute a, pg_opclass o
        WHERE i.indexrelid = (SELECT @schema@._key_index(rel)) AND a.attrelid = rel AND a.attnum = k.attnum
          AND o.oid = k.class
        ORDER BY k.place
    LOOP
        WHILE below <> 0 LOOP
            base := below;
            below := (SELECT t.typbasetype FROM pg_type t WHERE t.oid = base);
        END LOOP;
        type := format_type(base, -1);
        RETURN NEXT;
    END LOOP;
END
$$;
