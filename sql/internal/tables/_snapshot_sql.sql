-- The expressions of _row_sql on a row r of a tracked table, and its key as a list of columns and as an array of text.
-- `shape` is the payload's member, with its comma.
CREATE OR REPLACE FUNCTION @schema@._snapshot_sql(rel regclass, OUT key_order text, OUT key_text text, OUT id text,
                                                  OUT key text, OUT image text, OUT json_nulls text, OUT shape text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    choice jsonb := @schema@._present_choice(rel, (@schema@._tracked_table(rel)).choice);
    sql record := @schema@._row_sql(rel, choice, NULL, 'r');
BEGIN
    PERFORM @schema@._check_key(rel, choice);
    key_order := (SELECT string_agg(format('r.%I', name), ', ') FROM unnest(sql.keys) name);
    key_text := @schema@._each_column_sql('concat', 'r', sql.keys) || ' COLLATE "C"';
    id := sql.id;
    key := sql.key;
    image := '(' || sql.image || ')';
    json_nulls := sql.json_nulls;
    shape := ',"shape":' || sql.shape;
END
$$;
