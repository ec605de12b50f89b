-- What the text of a type's values depends on, also through domains, arrays and composite types: the label of each
-- enum value, and the fields of each composite type. Altering one changes rows without writing them.
CREATE OR REPLACE FUNCTION @schema@._type_labels(type oid) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE within (type) AS (
        SELECT _type_labels.type
        UNION
        SELECT unnest(ARRAY[t.typbasetype, t.typelem] || ARRAY(SELECT a.atttypid FROM pg_attribute a
                                                                WHERE a.attrelid = t.typrelid AND a.attnum > 0))
        FROM within w JOIN pg_type t ON t.oid = w.type)
    SELECT coalesce(jsonb_object_agg(label.id, label.text), '{}') FROM within w, LATERAL (
        SELECT e.oid, e.enumlabel::text FROM pg_enum e WHERE e.enumtypid = w.type
        UNION ALL
        SELECT t.oid, ARRAY(SELECT a.attnum FROM pg_attribute a
                            WHERE a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY 1)::text
        FROM pg_type t WHERE t.oid = w.type AND t.typrelid <> 0) label (id, text)
$$;
