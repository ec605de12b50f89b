-- The columns of a choice, in the table's order. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._choice_columns(choice jsonb) RETURNS SETOF @schema@.table_column
LANGUAGE sql STABLE AS $$
    SELECT * FROM jsonb_populate_recordset(NULL::@schema@.table_column, choice -> 'columns')
$$;
