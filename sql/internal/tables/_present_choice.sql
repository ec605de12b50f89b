-- A choice of columns, brought up to date with the table as it is. NULL chooses all.
--
-- A choice is {"revision", "table": its token, "columns": [table_column], "later"}. `later` is what becomes of a column
-- that it does not know: "published", "undecided" or "withheld". `types` has those that the snapshot may not show, by name.
--
-- In the same physical table a column is its number. In another one, only names are left, and a withheld column may
-- have been renamed meanwhile. So a name stays published only if it cannot be such a column: each of those is still
-- there and on the same side of it, or had another type.
CREATE OR REPLACE FUNCTION @schema@._present_choice(rel regclass, choice jsonb, types jsonb DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    token text := @schema@._table_token(rel);
    same boolean := starts_with(choice ->> 'table' || '.', token || '.');
    later text := coalesce(choice ->> 'later', 'published');
    names text[] := @schema@._column_names(rel);
    key integer[] := @schema@._key_numbers(rel);
BEGIN
    RETURN (
        WITH known AS MATERIALIZED (
            SELECT k.*, array_position(names, k.name) AS now_at FROM @schema@._choice_columns(choice) k
        ), present AS (
            SELECT n.number::integer, n.name, coalesce(types ->> n.name, format_type(a.atttypid, a.atttypmod)) AS type
            FROM unnest(names) WITH ORDINALITY n (name, number)
            LEFT JOIN pg_attribute a ON a.attrelid = rel AND a.attnum = n.number
            -- A trigger sees NULL in a virtual column.
            WHERE n.name IS NOT NULL AND a.attgenerated IS DISTINCT FROM 'v'
        ), judged AS (
            SELECT p.*, CASE
                WHEN later = 'published' THEN true
                WHEN same AND by_number.name IS NOT NULL THEN by_number.published
                WHEN by_name.name IS NULL THEN CASE WHEN later = 'withheld' AND p.number <> ALL (key) THEN false END
                WHEN by_name.published IS NOT TRUE THEN by_name.published
                WHEN same IS NOT TRUE AND NOT EXISTS (
                    SELECT FROM known w
                    WHERE w.published IS NOT TRUE AND (w.type = p.type OR by_name.type <> p.type) IS NOT FALSE
                      AND ((w.now_at < p.number) = (w.number < by_name.number)) IS NOT TRUE) THEN true END AS published
            FROM present p LEFT JOIN known by_number ON by_number.number = p.number
            LEFT JOIN known by_name ON by_name.name = p.name)
        SELECT jsonb_build_object(
            'revision', coalesce(choice -> 'revision', '0'), 'table', token, 'later', later,
            'columns', coalesce(jsonb_agg(ROW(j.number, j.name, j.type, coalesce(j.published, CASE
                WHEN j.number = ANY (key) THEN true END))::@schema@.table_column ORDER BY j.number), '[]'))
        FROM judged j);
END
$$;
