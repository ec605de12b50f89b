-- Of two present choices for one table, one that publishes only what both do.
CREATE OR REPLACE FUNCTION @schema@._stricter_choice(one jsonb, other jsonb) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT one || jsonb_build_object(
        'revision', greatest((one -> 'revision')::bigint, (other -> 'revision')::bigint),
        'later', CASE WHEN one ->> 'later' = 'published' OR other ->> 'later' = 'withheld' THEN other ELSE one END -> 'later',
        'columns', coalesce(jsonb_agg(ROW(a.number, a.name, a.type, a.published AND b.published)::@schema@.table_column
                                      ORDER BY a.number), '[]'))
    FROM @schema@._choice_columns(one) a JOIN @schema@._choice_columns(other) b USING (number)
$$;
