-- Stores changes together with the place in the log that follows them. A transaction of the source that needs several
-- calls has them in one transaction here, and only the last gives stored_lsn. `commits` and `times` list its transactions.
-- `from_lsn` is the last place that the reader stored. Behind a pooler, nothing else shows that a failover took it back.
-- `notes` may have "keys" (see _capture_append), and by table what is "described", the "columns",
-- "rereads", "truncated" xids, and whether a partition has "departed".
CREATE OR REPLACE FUNCTION @schema@._capture_store(
    name text, token bigint, from_lsn pg_lsn, stored_lsn pg_lsn, last_lsn pg_lsn, last_time bigint, types text[], ids text[],
    event_types text[], payloads text[], txids bigint[], commits bigint[], times timestamptz[], notes jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF stored_lsn IS NULL THEN
        PERFORM FROM @schema@.capture c WHERE c.name = _capture_store.name AND c.token = _capture_store.token
            AND c.stored_lsn = from_lsn FOR NO KEY UPDATE;
    ELSE
        UPDATE @schema@.capture c
        SET stored_lsn = _capture_store.stored_lsn, last_lsn = coalesce(_capture_store.last_lsn, c.last_lsn),
            last_time = coalesce(_capture_store.last_time, c.last_time)
        WHERE c.name = _capture_store.name AND c.token = _capture_store.token AND c.stored_lsn = from_lsn;
    END IF;
    IF NOT FOUND THEN
        PERFORM @schema@._capture_fenced(name);
    END IF;
    PERFORM @schema@._capture_append(name, types, ids, event_types, payloads, txids, commits, times, notes -> 'keys');
    IF notes IS NOT NULL THEN
        PERFORM @schema@._capture_notice(name, n -> 'facts') FROM jsonb_array_elements(notes -> 'described') n;
        UPDATE @schema@.captured t SET logged_columns = n.columns
        FROM (SELECT DISTINCT ON (1) x.note ->> 'table' AS type, x.note -> 'columns' AS columns
              FROM jsonb_array_elements(notes -> 'columns') WITH ORDINALITY x (note, place) ORDER BY 1, x.place DESC) n
        WHERE t.aggregate_type = n.type AND t.capture = name AND t.logged_columns IS DISTINCT FROM n.columns;
        UPDATE @schema@.captured t
        SET untraced = 'a partition was detached or dropped', untraced_at = clock_timestamp(), untraced_xid = NULL
        WHERE t.capture = name AND notes -> 'departed' @> jsonb_build_array(jsonb_build_object('table', t.aggregate_type));
        INSERT INTO @schema@.capture_reread (aggregate_type, key, repair)
        SELECT n."table", n.key, false FROM jsonb_to_recordset(notes -> 'rereads') n ("table" text, key text);
        UPDATE @schema@.captured t
        SET truncated_xid = n.xid, untraced = CASE WHEN t.untraced_xid = n.xid & 4294967295 THEN NULL ELSE t.untraced END
        FROM jsonb_to_recordset(notes -> 'truncated') n ("table" text, xid bigint)
        WHERE t.aggregate_type = n."table" AND t.capture = name;
    END IF;
    -- The source forgets what is confirmed, and that is confirmed as soon as this has committed.
    PERFORM @schema@._make_durable();
END
$$;
