-- Cuts the next range of a backfill, of `row_count` rows. Returns false if all is cut already.
-- It is a transaction of its own, so that several connections can work on ranges side by side.
CREATE OR REPLACE FUNCTION @schema@._backfill_plan(rel regclass, row_count integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp @exact_text@ SET row_security = off SET lock_timeout = '1s'
@plan_by_index@ SET enable_bitmapscan = off AS $$
DECLARE
    sql record := @schema@._snapshot_sql(rel);
    state @schema@.backfill := @schema@._backfill_lock(rel);
    next text[];
BEGIN
    IF state.next_key IS NULL THEN
        RETURN false;
    END IF;
    PERFORM set_config('synchronous_commit', 'off', true);
    EXECUTE format('SELECT %1$s FROM (SELECT %2$s FROM %3$s r WHERE %4$s ORDER BY %2$s OFFSET %5$s LIMIT 1) r',
                   sql.key_text, sql.key_order, rel, @schema@._key_range_sql(rel, state.next_key, state.last_key, true),
                   row_count) INTO next;
    PERFORM @schema@._backfill_cut(rel, next, row_count);
    RETURN true;
END
$$;
