-- Emits a row again: a snapshot, or a delete if the table has no such key. Call it alone in its transaction.
-- The aggregate's lock comes first and the read second, so a concurrent change is either seen or
-- emitted afterwards. It waits for that one lock only, and takes none on the row.
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.repair_row(rel regclass, key text[]) RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' SET IntervalStyle = 'postgres'
SET extra_float_digits = 1 SET bytea_output = 'hex' SET lc_monetary = 'C' SET array_nulls = on
SET quote_all_identifiers = off SET row_security = off SET lock_timeout = '1s' AS $$
DECLARE
    sql record;
    own_id text;
    own_key text;
    payload text;
    within text := outbox.key_range_sql(rel, key, key, true);
    -- See only_for.
    ignored text;
BEGIN
    EXECUTE format('SELECT FROM %s r WHERE %s', rel, within);
    sql := outbox.snapshot_sql(outbox.tracked_table(rel, true));
    EXECUTE format('SELECT %s, %s FROM %s', sql.id, sql.key, outbox.typed_key_sql(rel, '$1'))
    INTO own_id, own_key USING key;
    PERFORM outbox.lock_row(rel, own_id);
    EXECUTE format('SELECT outbox.change_payload(%s, NULL, %s, %s) FROM %s r WHERE %s',
                   sql.key, sql.image, sql.json_nulls, rel, within) INTO payload;
    ignored := outbox.store_rows(rel, payload IS NULL, ARRAY[own_id],
                                 ARRAY[coalesce(payload, outbox.change_payload(own_key, NULL, NULL, NULL))]);
    -- record_reconcile makes all of a run's repairs durable.
    PERFORM set_config('synchronous_commit', 'off', true);
END
$$;
