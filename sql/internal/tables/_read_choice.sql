-- A stored choice in the form of _present_choice. Triggers that release 0.1.0 attached have {"only", "named", "known"}.
CREATE OR REPLACE FUNCTION @schema@._read_choice(stored jsonb, key text[]) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN stored -> 'named' IS NULL THEN stored ELSE (
        SELECT jsonb_build_object(
            'revision', 0, 'later', CASE WHEN (stored -> 'only')::boolean THEN 'withheld' ELSE 'undecided' END,
            'columns', jsonb_agg(ROW(k.place, k.name, NULL, k.name = ANY (coalesce(key, '{}'))
                OR (stored -> 'named' -> k.name IS NOT NULL) = (stored -> 'only')::boolean)::@schema@.table_column))
        FROM jsonb_array_elements_text(stored -> 'known') WITH ORDINALITY k (name, place)) END
$$;
