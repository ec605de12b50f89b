-- Emits a row again: a snapshot, or a delete if the table has no such key. Call it alone in its transaction.
-- The aggregate's lock comes first and the read second, so a concurrent change is either seen or
-- emitted afterwards. It waits for that one lock only, and takes none on the row.
CREATE OR REPLACE FUNCTION @schema@._repair_row(rel regclass, key text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp @exact_text@ SET row_security = off SET lock_timeout = '1s' AS $$
DECLARE
    sql record;
    own_id text;
    own_key text;
    extra text;
    payload text;
    within text := @schema@._key_range_sql(rel, key, key, true);
    -- See _only_for.
    ignored text;
BEGIN
    EXECUTE format('SELECT FROM %s r WHERE %s', rel, within);
    sql := @schema@._snapshot_sql((@schema@._tracked_table(rel, true)).rel);
    extra := ',"repair":true' || sql.shape;
    EXECUTE format('SELECT %s, %s FROM %s', sql.id, sql.key, @schema@._typed_key_sql(rel, '$1'))
    INTO own_id, own_key USING key;
    PERFORM @schema@._lock_row(rel, own_id);
    EXECUTE format('SELECT @schema@._change_payload(%s, NULL, %s, %s || %L) FROM %s r WHERE %s',
                   sql.key, sql.image, sql.json_nulls, extra, rel, within) INTO payload;
    ignored := @schema@._store_rows(rel, payload IS NULL, ARRAY[own_id],
                                    ARRAY[coalesce(payload, @schema@._change_payload(own_key, NULL, NULL, extra))]);
    -- _record_reconcile makes all of a run's repairs durable.
    PERFORM set_config('synchronous_commit', 'off', true);
END
$$;
