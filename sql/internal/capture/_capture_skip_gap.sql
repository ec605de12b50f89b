-- Accepts a gap. `facts` describes the tables by their first names. With `prepared` false it
-- changes nothing, and only returns whether the slot can stay; if not, the caller drops it before calling again.
CREATE OR REPLACE FUNCTION @schema@._capture_skip_gap(name text, cause text, facts jsonb, prepared boolean) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keeps_slot boolean := (@schema@._capture_gap(name, facts)).keeps_slot;
    same_source boolean;
    entry @schema@.captured;
    now jsonb;
BEGIN
    PERFORM @schema@._capture_guard();
    PERFORM @schema@._capture_check_key(t, n.described)
    FROM @schema@.captured t JOIN jsonb_array_elements(facts -> 'tables') n (described)
        ON n.described ->> 'aggregate_type' = t.aggregate_type
    WHERE t.capture = name;
    IF NOT prepared THEN
        RETURN keeps_slot;
    END IF;
    SELECT c.identity = facts ->> 'identity' INTO same_source FROM @schema@.capture c WHERE c.name = _capture_skip_gap.name
    FOR NO KEY UPDATE;
    FOR entry IN SELECT * FROM @schema@.captured t WHERE t.capture = name LOOP
        now := (SELECT n FROM jsonb_array_elements(facts -> 'tables') n
            WHERE n ->> 'aggregate_type' = entry.aggregate_type);
        IF now IS NULL THEN
            PERFORM @schema@._reject('table ' || entry.aggregate_type, format(
                'is not in the source. Give it up with `outboxd capture %s --drop`', entry.aggregate_type));
        END IF;
        -- Columns may have other numbers now, so only those that were carried by name are carried on.
        IF entry.allowed IS NOT NULL AND NOT (keeps_slot AND same_source AND now -> 'oid' = entry.described -> 'oid') THEN
            entry.allowed := ARRAY(SELECT n.id FROM jsonb_to_recordset(now -> 'columns') n (id integer, name text)
                                   WHERE n.name IN (SELECT c.name FROM @schema@._captured_columns(entry) c
                                       WHERE c.carried));
        END IF;
        UPDATE @schema@.captured t
        SET described = now, described_lsn = DEFAULT, allowed = entry.allowed, truncated_xid = NULL,
            logged_columns = CASE WHEN keeps_slot AND now -> 'oid' = t.described -> 'oid' THEN t.logged_columns
                ELSE now -> 'columns' END,
            untraced = 'a gap was accepted: ' || cause, untraced_at = clock_timestamp(), untraced_xid = NULL,
            backfill = 'none', backfill_key = NULL, backfill_rows = 0
        WHERE t.aggregate_type = entry.aggregate_type;
        DELETE FROM @schema@.capture_reread q
        WHERE q.aggregate_type = entry.aggregate_type AND now -> 'key' <> entry.described -> 'key';
    END LOOP;
    UPDATE @schema@.capture c
    SET identity = facts ->> 'identity', published = facts #>> '{publication, version}', token = c.token + 1,
        stored_lsn = NULL,
        salt = CASE WHEN keeps_slot THEN c.salt ELSE @schema@._capture_salt() END,
        last_lsn = CASE WHEN keeps_slot THEN c.last_lsn END, last_time = CASE WHEN keeps_slot THEN c.last_time END
    WHERE c.name = _capture_skip_gap.name;
    UPDATE @schema@.capture_report r SET gap = NULL, lasting = false WHERE r.name = _capture_skip_gap.name;
    PERFORM @schema@._write_journal('skip_gap', NULL, jsonb_build_object('capture', name, 'cause', cause));
    RETURN keeps_slot;
END
$$;
