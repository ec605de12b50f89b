-- What a captured table carries, in the form of _present_choice. It also lists the excluded names that no column has now.
CREATE OR REPLACE FUNCTION @schema@._captured_choice(entry @schema@.captured) RETURNS jsonb
LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'revision', (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, 'table', entry.described -> 'token',
        'later', CASE WHEN bool_and(c.carried IS TRUE) THEN 'published' ELSE 'undecided' END,
        'columns', jsonb_agg(ROW(c.id, name, c.type, CASE WHEN c.carried THEN true WHEN x.name IS NOT NULL THEN false END
                                )::@schema@.table_column ORDER BY c.id))
    FROM @schema@._captured_columns(entry) c FULL JOIN unnest(entry.excluded) x (name) USING (name)
$$;
