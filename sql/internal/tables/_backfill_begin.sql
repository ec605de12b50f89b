-- Starts or resumes a backfill. It ends at the highest key of this moment, since later rows are
-- emitted by the trigger. Returns its progress and the planner's estimate of the table's rows.
CREATE OR REPLACE FUNCTION @schema@._backfill_begin(rel regclass, restart boolean) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp @exact_text@ SET row_security = off AS $$
DECLARE
    sql record := @schema@._snapshot_sql((@schema@._tracked_table(rel, true)).rel);
    descending text := (SELECT string_agg(format('r.%I DESC', k.name), ', ') FROM @schema@._key_columns(rel) k);
    first text[];
    last text[];
    plan json;
    state @schema@.backfill;
BEGIN
    EXECUTE format('SELECT (SELECT %1$s FROM %2$s r ORDER BY %3$s LIMIT 1), '
                   '       (SELECT %1$s FROM %2$s r ORDER BY %4$s LIMIT 1)',
                   sql.key_text, rel, sql.key_order, descending) INTO first, last;
    EXECUTE format('EXPLAIN (FORMAT JSON) SELECT FROM %s', rel) INTO plan;
    state := @schema@._backfill_open(rel, restart, first, last);
    RETURN json_build_object('finished', state.finished_at IS NOT NULL, 'planned_rows', state.planned_rows,
                             'estimated_rows', plan -> 0 -> 'Plan' -> 'Plan Rows');
END
$$;
