-- The row trigger of a tracked table. Its arguments are the aggregate type, the key's columns as of track,
-- and the choice of columns if there is one.
-- It never queries the table, since planning a query can run functions of the table's owner.
-- STABLE on purpose: _record_change needs the snapshot of the statement that changed the row.
CREATE OR REPLACE FUNCTION @schema@._capture_change() RETURNS trigger
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp @exact_text@ @plan_by_index@ SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    type text := TG_ARGV[0];
    root regclass := TG_RELID;
    plain boolean := false;
    names text[];
    keys text[];
    old_cells text[];
    new_cells text[];
    old_key text[];
    new_key text[];
    old_parts text[];
    new_parts text[];
    before text;
    after text;
    nulls text := '';
    old_json json;
    new_json json;
BEGIN
    IF current_setting('session_replication_role') = 'replica' AND @schema@._arrives_with_events() THEN
        RETURN NULL;
    END IF;
    IF NOT EXISTS (SELECT FROM @schema@.tracked t WHERE t.rel = TG_RELID AND t.aggregate_type = type) THEN
        SELECT * INTO root, type FROM @schema@._tracked_root(TG_RELID, type);
    END IF;

    -- Most tables need no dynamic SQL. A catalog row with an xmax may be older than the table's shape.
    IF TG_NARGS = 2 THEN
        SELECT bool_and(a.xmax = 0 AND c.xmax = 0 AND a.attgenerated <> 'v' AND @schema@._is_plain_type(a.atttypid)
                        AND (a.attnum <> ALL (k.conkey) OR @schema@._is_plain_key(a.atttypid))),
               array_agg(a.attname::text ORDER BY array_position(k.conkey, a.attnum))
                   FILTER (WHERE a.attnum = ANY (k.conkey))
        INTO plain, keys
        FROM pg_class c, pg_constraint k, pg_attribute a
        WHERE c.oid = TG_RELID AND k.conrelid = TG_RELID AND k.contype = 'p'
          AND a.attrelid = TG_RELID AND a.attnum > 0 AND NOT a.attisdropped;
    END IF;
    IF plain THEN
        old_json := CASE WHEN TG_OP <> 'INSERT' THEN row_to_json(OLD) END;
        new_json := CASE WHEN TG_OP <> 'DELETE' THEN row_to_json(NEW) END;
        before := old_json::text;
        after := new_json::text;
        IF before = after THEN
            RETURN NULL;
        END IF;
        FOR i IN 1 .. cardinality(keys) LOOP
            old_key[i] := (old_json -> keys[i])::text;
            new_key[i] := (new_json -> keys[i])::text;
            old_parts[i] := old_key[i]::json #>> '{}';
            new_parts[i] := new_key[i]::json #>> '{}';
        END LOOP;
    ELSE
        SELECT * INTO names, keys FROM @schema@._chosen_columns(root, TG_ARGV[2]::jsonb, TG_ARGV[1]::text[]);
        IF names IS NULL THEN
            RETURN NULL;
        END IF;
        DECLARE
            query text := format('SELECT %s, %s', @schema@._each_column_sql('@schema@._cell', '($1)', names),
                                 @schema@._each_column_sql('@schema@._key_part', '($1)', keys));
        BEGIN
            IF TG_OP <> 'INSERT' THEN
                EXECUTE query INTO old_cells, old_parts USING OLD;
                before := @schema@._row_image(names, old_cells);
            END IF;
            IF TG_OP <> 'DELETE' THEN
                EXECUTE query INTO new_cells, new_parts USING NEW;
                after := @schema@._row_image(names, new_cells);
                nulls := @schema@._json_nulls(names, new_cells);
            END IF;
        END;
        IF old_cells = new_cells THEN
            RETURN NULL;
        END IF;
        FOR i IN 1 .. cardinality(keys) LOOP
            old_key[i] := old_cells[array_position(names, keys[i])];
            new_key[i] := new_cells[array_position(names, keys[i])];
        END LOOP;
    END IF;

    IF before IS NOT NULL AND (after IS NULL OR old_parts <> new_parts) THEN
        PERFORM @schema@._record_change(type, @schema@._row_id(old_parts), @schema@._row_image(keys, old_key),
                                        before, NULL, '', true);
        before := NULL;
    END IF;
    IF after IS NOT NULL THEN
        -- A version without an xmax has not been changed again.
        PERFORM @schema@._record_change(type, @schema@._row_id(new_parts), @schema@._row_image(keys, new_key),
                                        before, after, nulls, NOT NEW.xmax = 0);
    END IF;
    RETURN NULL;
END
$$;
