-- Records one change of a tracked row. `maybe_late` is false if the row is known to be still as `after`.
--
-- A row trigger fires when its statement ends. If the application's triggers changed the row again meanwhile, those
-- newer changes are stored already. They are the ones that the statement's snapshot, which a STABLE function keeps,
-- does not show. Such a late change is stored at once and put in its place.
--
-- Storing many events at once is several times cheaper. So once a transaction has had a few, which `size_deferred` shows,
-- a `batched` change is held in settings until its statement ends or 100 KB have gathered. A subscription fires no
-- statement triggers, and SERIALIZABLE needs _count_serializable, so neither holds any.
CREATE OR REPLACE FUNCTION @schema@._record_change(aggregate_type text, aggregate_id text, key text, before text,
                                                   after text, extra text, batched boolean, maybe_late boolean)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    event_type text := CASE WHEN before IS NULL THEN 'inserted' WHEN after IS NULL THEN 'deleted' ELSE 'updated' END;
    payload text := @schema@._change_payload(key, before, after, extra);
    serializable boolean := current_setting('transaction_isolation') = 'serializable';
    number bigint;
    setting text;
    stored uuid;
BEGIN
    IF maybe_late AND NOT serializable THEN
        number := CASE WHEN current_setting('@schema@.counted', true) IS DISTINCT FROM '0'
                       THEN @schema@._own_count(aggregate_type, aggregate_id) END;
        maybe_late := number IS NOT NULL AND number IS DISTINCT FROM @schema@._seen_count(aggregate_type, aggregate_id);
    END IF;
    IF batched AND NOT (maybe_late OR serializable) AND current_setting('@schema@.size_deferred', true) = 'on' THEN
        IF octet_length(payload) <= 16384 AND current_setting('session_replication_role') <> 'replica'
           AND @schema@._held_setting(0) IS NOT NULL THEN
            setting := @schema@._held_setting(coalesce(nullif(current_setting('@schema@.holding', true), ''),
                                                       set_config('@schema@.holding', '0', true))::integer);
            RETURN @schema@._hold_change(setting, aggregate_type, aggregate_id, event_type, payload) AND @schema@._next_slot();
        END IF;
    END IF;

    IF current_setting('@schema@.holding', true) <> '' THEN
        PERFORM @schema@._store_held();
    END IF;
    IF octet_length(payload) > 16384 THEN
        payload := @schema@._fitting_payload(payload, key, before, after, extra);
    END IF;
    stored := @schema@._store_event(aggregate_type, aggregate_id, event_type, convert_to(payload, 'UTF8'),
                                    NULL, NULL, NULL, NULL);
    RETURN maybe_late AND @schema@._order_change(aggregate_type, aggregate_id, after);
END
$$;
