-- Emits the snapshots of one range, and returns how many: -1 if no range is due.
--
-- Each row is locked until commit, so its snapshot is its newest version and comes before its next change.
-- A row that a writer holds is passed over and noted for later, as are the rows past 32 MB. Whoever holds
-- an aggregate's counter also holds its row, so nothing here waits for the application; lock_timeout
-- covers what breaks that rule (DDL, or an emit under the table's name) long before a deadlock check.
CREATE OR REPLACE FUNCTION @schema@._backfill_step(rel regclass) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp @exact_text@ SET row_security = off SET lock_timeout = '100ms'
@plan_by_index@ SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    part @schema@.backfill_range;
    sql record;
    within text;
    id text;
    payload text;
    bytes bigint := 0;
    ids text[];
    payloads text[];
    present bigint;
    passed text[];
    -- See _only_for.
    ignored text;
BEGIN
    part := @schema@._backfill_take(rel);
    IF part.id IS NULL THEN
        RETURN -1;
    END IF;
    -- A crash takes back the events together with the progress, and publishers send nothing that it could.
    PERFORM set_config('synchronous_commit', 'off', true);
    -- Before the columns are read, so that they stay as they are.
    EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', rel);
    sql := @schema@._snapshot_sql(rel);
    within := @schema@._key_range_sql(rel, part.low, part.high, part.closed);
    -- A loop, since no query could stop reading and locking at a sum of sizes.
    FOR id, payload IN EXECUTE format(
        'SELECT %s, @schema@._change_payload(%s, NULL, %s, %s || %L) FROM %s r WHERE %s ORDER BY %s '
        'FOR SHARE OF r SKIP LOCKED', sql.id, sql.key, sql.image, sql.json_nulls, sql.shape, rel, within, sql.key_order)
    LOOP
        ids := ids || id;
        payloads := payloads || payload;
        bytes := bytes + octet_length(payload);
        EXIT WHEN bytes >= 32 << 20;
    END LOOP;
    EXECUTE format('SELECT count(*) FROM %s r WHERE %s', rel, within) INTO present;

    IF ids IS NULL THEN
        IF present > 0 THEN
            PERFORM @schema@._backfill_defer(rel, part.low, part.high, part.closed);
        END IF;
        RETURN 0;
    END IF;
    ignored := @schema@._store_rows(rel, false, ids, payloads);
    IF cardinality(ids) < present THEN
        FOR passed IN EXECUTE format('SELECT %s FROM %s r WHERE %s AND %s COLLATE "C" NOT IN (SELECT unnest($1))',
                                     sql.key_text, rel, within, sql.id) USING ids LOOP
            PERFORM @schema@._backfill_defer(rel, passed, passed, true);
        END LOOP;
    END IF;
    RETURN cardinality(ids);
END
$$;
