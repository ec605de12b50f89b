-- A captured table's columns as the source last had them, and whether events carry each.
CREATE OR REPLACE FUNCTION @schema@._captured_columns(entry @schema@.captured)
RETURNS TABLE (id integer, name text, type text, carried boolean, key_place integer)
LANGUAGE sql STABLE AS $$
    SELECT c.id, c.name, c.type,
           k.place IS NOT NULL OR coalesce(c.id = ANY (entry.allowed), true) AND c.name <> ALL (entry.excluded),
               k.place::integer
    FROM jsonb_to_recordset(entry.described -> 'columns') c (id integer, name text, type text)
    LEFT JOIN jsonb_array_elements_text(entry.described -> 'key') WITH ORDINALITY k (id, place) ON k.id::integer = c.id
$$;
