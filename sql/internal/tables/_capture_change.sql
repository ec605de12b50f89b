-- The row trigger of a tracked table. It never queries the table, since planning a query can run functions of the
-- table's owner. STABLE on purpose: _record_change needs the snapshot of the statement that changed the row.
--
-- Working out the layout costs many times what the change does, so the plans of the first expressions keep it. Each
-- trigger has its own plans; the planner reduces the inner CASE to a NULL of the table's row type and calls the IMMUTABLE
-- functions on it; and a plan that holds a table's oid is dropped when that table or its triggers are altered.
--
-- PL/pgSQL prepares each expression anew in each transaction, so the usual change runs as few as it can.
CREATE OR REPLACE FUNCTION @schema@._capture_change() RETURNS trigger
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    layout @schema@.trigger_layout := CASE
        WHEN @schema@._planned_table(CASE WHEN false THEN NEW END) = TG_RELID AND TG_NAME = '@schema@_track'
        THEN @schema@._planned_layout(CASE WHEN false THEN NEW END) END;
    before text := CASE WHEN @schema@._planned_table(CASE WHEN false THEN NEW END) = TG_RELID
                        THEN @schema@._plain_image(@schema@._planned_layout(CASE WHEN false THEN NEW END), OLD) ELSE '' END;
    after text := CASE WHEN @schema@._planned_table(CASE WHEN false THEN NEW END) = TG_RELID
                       THEN @schema@._plain_image(@schema@._planned_layout(CASE WHEN false THEN NEW END), NEW) ELSE '' END;
    -- The key, without its closing brace.
    key text := split_part(coalesce(after, before), ',', 1);
    setting text;
    -- Assignments are cheaper than PERFORM.
    ignored boolean;
BEGIN
    -- JSON does not tell its own null from SQL's. The row's text form does.
    IF layout.has_json THEN
        IF concat(before, after) LIKE '%":null%' THEN
            before := CASE WHEN concat(OLD, NEW) LIKE '%,null%' THEN '' ELSE before END;
        END IF;
    END IF;
    IF layout.key_start IS NULL OR key = '' OR before = after OR NOT starts_with(before, key || ',')
       OR current_setting('session_replication_role') = 'replica' THEN
        IF layout.query IS NULL THEN
            layout := @schema@._trigger_layout(CASE WHEN false THEN NEW END, TG_RELID, TG_ARGV[0:]);
            before := '';
        END IF;
        -- A version without an xmax has not been changed again.
        ignored := @schema@._record_row(layout, OLD, NEW, before, after,
                                        CASE WHEN TG_OP = 'DELETE' THEN true ELSE NOT NEW.xmax = 0 END);
    -- An update that is the first event of its transaction can be neither late nor ahead of a held one.
    ELSIF TG_OP = 'UPDATE' AND (current_setting('@schema@.counted', true) = '0') IS TRUE AND @schema@._store_update(
        layout.aggregate_type, btrim(substr(key, layout.key_start), '"'), convert_to(array_to_string(
            ARRAY['{"key":', key, '},"before":', before, ',"after":', after, layout.shape, '}'], ''), 'UTF8')) THEN
        NULL;
    -- What _record_change would do, while it is holding changes.
    ELSIF (current_setting('@schema@.holding', true) <> '') IS TRUE AND layout.batched
          AND coalesce(octet_length(before), 0) + coalesce(octet_length(after), 0) <= 8192
          AND (after IS NOT NULL AND NEW.xmax = 0
               OR @schema@._own_count(layout.aggregate_type, btrim(substr(key, layout.key_start), '"')) IS NULL) THEN
        setting := @schema@._held_setting(current_setting('@schema@.holding')::integer);
        ignored := @schema@._hold_change(
            setting, layout.aggregate_type, btrim(substr(key, layout.key_start), '"'),
            CASE TG_OP WHEN 'INSERT' THEN 'inserted' WHEN 'UPDATE' THEN 'updated' ELSE 'deleted' END,
            @schema@._change_payload(key || '}', before, after, layout.shape)) AND @schema@._next_slot();
    ELSE
        ignored := @schema@._record_change(layout.aggregate_type, btrim(substr(key, layout.key_start), '"'), key || '}',
                                           before, after, layout.shape, layout.batched,
                                           CASE WHEN after IS NULL THEN true ELSE NOT NEW.xmax = 0 END);
    END IF;
    RETURN NULL;
END
$$;
