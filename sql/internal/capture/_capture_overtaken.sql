-- What to store for a row that was read from the source, and changed there before the read was stored.
-- Its newest change makes the read needless (NULL) if that has the whole row. If it lacks large values, the result is
-- the read with the changes applied: a busy row would be overtaken again and again. '' asks for another read.
CREATE OR REPLACE FUNCTION @schema@._capture_overtaken(ref bigint, payload text, salt bigint, snapshot pg_snapshot)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    read json;
    change record;
    versions json[] := '{}';
    image text;
    nulls json;
BEGIN
    FOR change IN SELECT e.event_type, e.txid, convert_from(e.payload, 'UTF8') AS body
                  FROM @schema@.event e WHERE e.ref = _capture_overtaken.ref ORDER BY e.seq DESC LOOP
        EXIT WHEN change.event_type <> 'snapshot' AND NOT @schema@._capture_is_unseen(change.txid, salt, snapshot);
        IF versions::text = '{}' AND strpos(change.body, ',"unchanged":[') = 0 THEN
            RETURN NULL;
        END IF;
        read := coalesce(read, payload::json);
        IF change.event_type <> 'updated' OR json_typeof(read -> 'after') <> 'object'
           OR (change.body::json -> 'shape')::text IS DISTINCT FROM (read -> 'shape')::text THEN
            RETURN '';
        END IF;
        versions := versions || change.body::json;
    END LOOP;
    -- The last event is another read's deletion.
    IF read IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT '{' || string_agg(to_json(c.key)::text || ':' || (v.version -> 'after' -> c.key)::text, ','
        ORDER BY c.place) || '}',
           to_json(array_agg(c.key ORDER BY c.place) FILTER (WHERE (v.version -> 'json_nulls')::jsonb @> to_jsonb(c.key)))
    INTO image, nulls
    FROM json_object_keys(read -> 'after') WITH ORDINALITY c (key, place),
         LATERAL (SELECT x.version FROM unnest(versions || read) WITH ORDINALITY x (version, age)
                  WHERE x.version -> 'after' -> c.key IS NOT NULL ORDER BY x.age LIMIT 1) v;
    RETURN concat('{"key":', versions[1] -> 'key', ',"before":null,"after":', image, ',"json_nulls":' || nulls::text,
                  ',"repair":' || (read ->> 'repair'), ',"shape":', read -> 'shape', '}');
-- A json column can hold what PostgreSQL cannot take apart, such as \u0000.
EXCEPTION WHEN data_exception THEN
    RETURN '';
END
$$;
