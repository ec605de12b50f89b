-- Appends captured events, under the capture's lock. `keys` lists those whose ids are hashes, in order, as
-- {"table", "id", "key"}, with a null key for a deletion.
CREATE OR REPLACE FUNCTION @schema@._capture_append(name text, types text[], ids text[], event_types text[],
                                                    payloads text[], txids bigint[], commits bigint[],
                                                    times timestamptz[], keys jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(cardinality(ids), 0) = 0 THEN
        RETURN;
    ELSIF NOT (types COLLATE "C" <@ ARRAY(SELECT t.aggregate_type FROM @schema@.captured t WHERE t.capture = name)
               AND event_types <@ '{inserted, updated, deleted, snapshot}') THEN
        PERFORM @schema@._reject('capture ' || name, 'can only store changes of its own tables');
    END IF;
    PERFORM @schema@._store_events(types, ids, event_types, payloads, txids => txids);
    INSERT INTO @schema@.capture_time VALUES (name, @schema@._last_position(), clock_timestamp(), commits, times);
    IF keys IS NOT NULL THEN
        WITH last AS (
            SELECT DISTINCT ON (k.type, k.id) k.*
            FROM ROWS FROM (jsonb_to_recordset(keys) AS ("table" text, id text, key text))
                WITH ORDINALITY k (type, id, key, place)
            ORDER BY k.type, k.id, k.place DESC
        ), gone AS (
            DELETE FROM @schema@.captured_key k USING last l
            WHERE k.aggregate_type = l.type COLLATE "C" AND k.aggregate_id = l.id COLLATE "C" AND l.key IS NULL
        )
        INSERT INTO @schema@.captured_key SELECT l.type, l.id, l.key FROM last l WHERE l.key IS NOT NULL
            ON CONFLICT DO NOTHING;
    END IF;
END
$$;
