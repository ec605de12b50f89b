-- Stores rows that were read from the source, and returns how many; -1 if they must all be read again.
--
-- `reading` has the source's "snapshot" and "time" of the read, an "lsn" after it, the outbox's "last_position" before it,
-- the shape's "table" and the "allowed" columns.
-- With the log stored up to that LSN, every change that the read saw is an event already. So a row
-- is stale exactly if its last change is of a transaction that the snapshot did not see. Places in the log cannot tell
-- that: a commit that waits for a synchronous standby is in the log before any snapshot sees it.
-- A backfill's reading also has the key that it went "from" and "to", and whether it has "finished". Any other has
-- the ids of capture_reread that it has "taken".
CREATE OR REPLACE FUNCTION @schema@._capture_snapshots(type text, reading jsonb, ids text[], keys text[],
    event_types text[],
                                                       payloads text[], notes jsonb) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ SET lock_timeout = '1s' AS $$
DECLARE
    snapshot pg_snapshot := reading ->> 'snapshot';
    began bigint := reading ->> 'last_position';
    own @schema@.capture;
    entry @schema@.captured;
    late record;
    passed text[];
BEGIN
    SELECT * INTO own FROM @schema@.capture c
    WHERE c.name = (SELECT t.capture FROM @schema@.captured t WHERE t.aggregate_type = type) FOR NO KEY UPDATE;
    SELECT * INTO entry FROM @schema@.captured t WHERE t.aggregate_type = type;
    IF NOT coalesce(own.stored_lsn >= (reading ->> 'lsn')::pg_lsn, false)
       OR NOT coalesce(pg_snapshot_xmin(snapshot)::text::bigint >= entry.first_xid, false)
       OR reading ->> 'table' <> own.salt || '.' || (entry.described ->> 'oid')
       OR nullif(reading -> 'allowed', 'null') IS DISTINCT FROM to_jsonb(entry.allowed)
       OR @schema@._capture_is_unseen(entry.truncated_xid, 0, snapshot)
       -- `capture` and `reconcile` take from the same queue, and the other may have stored these meanwhile.
       OR EXISTS (SELECT FROM jsonb_array_elements_text(reading -> 'taken') k (id) WHERE (
           SELECT true FROM @schema@.capture_reread q WHERE q.aggregate_type = entry.aggregate_type AND q.id = k.id::uuid) IS NULL)
       OR reading -> 'taken' IS NULL
           AND (entry.backfill <> 'running' OR entry.backfill_key IS DISTINCT FROM reading ->> 'from') THEN
        RETURN -1;
    END IF;
    PERFORM @schema@._capture_notice(own.name, n -> 'facts') FROM jsonb_array_elements(notes -> 'described') n;
    FOR late IN
        SELECT g.place::integer, g.id, e.ref
        FROM unnest(ids) WITH ORDINALITY g (id, place), LATERAL (
            SELECT x.ref, x.id, x.txid FROM @schema@._counter_of(type, g.id) c, LATERAL (
                SELECT y.ref, y.id, y.txid FROM @schema@.event y WHERE y.ref = c.ref ORDER BY y.seq DESC LIMIT 1) x
                    OFFSET 0) e
        -- Another read that was stored since this one began may be the newer. An earlier one hides no change.
        WHERE CASE WHEN (e.txid # own.salt) >> 46 = 0 THEN @schema@._capture_is_unseen(e.txid, own.salt, snapshot)
                   WHEN e.id > began THEN true
                   ELSE (SELECT @schema@._capture_is_unseen(y.txid, own.salt, snapshot) FROM @schema@.event y
                         WHERE y.ref = e.ref AND (y.txid # own.salt) >> 46 = 0 ORDER BY y.seq DESC LIMIT 1) END
    LOOP
        payloads[late.place] := @schema@._capture_overtaken(late.ref, payloads[late.place], own.salt, snapshot);
        IF payloads[late.place] = '' THEN
            INSERT INTO @schema@.capture_reread (aggregate_type, key, repair)
            VALUES (type, keys[late.place], event_types[late.place] = 'deleted');
        END IF;
        IF coalesce(payloads[late.place], '') = '' THEN
            passed := passed || late.id;
        END IF;
    END LOOP;
    IF passed IS NOT NULL THEN
        SELECT array_agg(g.id), array_agg(g.event_type), array_agg(g.payload) INTO ids, event_types, payloads
        FROM unnest(ids, event_types, payloads) g (id, event_type, payload) WHERE g.payload <> '';
        notes := jsonb_build_object('keys',
            (SELECT coalesce(jsonb_agg(k), '[]') FROM jsonb_array_elements(notes -> 'keys') k
                                             WHERE k ->> 'id' <> ALL (passed)));
    END IF;
    PERFORM @schema@._capture_append(own.name, ARRAY[type], ids, event_types, payloads, NULL, NULL,
                                     ARRAY[(reading ->> 'time')::timestamptz], notes -> 'keys');
    IF reading -> 'taken' IS NOT NULL THEN
        DELETE FROM @schema@.capture_reread q WHERE q.aggregate_type = entry.aggregate_type
            AND q.id = ANY (ARRAY(SELECT jsonb_array_elements_text(reading -> 'taken')::uuid));
    ELSE
        UPDATE @schema@.captured t
        SET backfill_key = coalesce(reading ->> 'to', t.backfill_key), backfill_rows = t.backfill_rows + cardinality(keys),
            backfill = CASE WHEN (reading -> 'finished')::boolean THEN 'finished' ELSE 'running' END
        WHERE t.aggregate_type = entry.aggregate_type;
    END IF;
    RETURN coalesce(cardinality(ids), 0);
END
$$;
