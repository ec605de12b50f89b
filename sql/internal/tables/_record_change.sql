-- Stores one change of a tracked row. `maybe_late` is false if the row is known to be still as `after`.
--
-- A row trigger fires when its statement ends. If the application's triggers changed the row again
-- meanwhile, those newer changes are stored already. They are the ones that the statement's snapshot,
-- which a STABLE function keeps, does not show.
CREATE OR REPLACE FUNCTION @schema@._record_change(aggregate_type text, aggregate_id text, key text, before text,
                                                   after text, json_nulls text, maybe_late boolean) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- An assignment, which is cheaper than PERFORM.
    ignored uuid := @schema@._store_event(
        aggregate_type, aggregate_id,
        CASE WHEN before IS NULL THEN 'inserted' WHEN after IS NULL THEN 'deleted' ELSE 'updated' END,
        convert_to(@schema@._change_payload(key, before, after, json_nulls), 'UTF8'), NULL, NULL, NULL, NULL);
    counter_before tid;
BEGIN
    -- Without reading an index: see _count_serializable. The aggregate had no event in this transaction,
    -- or none that is newer than a row which the statement's snapshot shows.
    IF maybe_late AND current_setting('transaction_isolation') = 'serializable' THEN
        counter_before := nullif(current_setting('outbox.counter_before'), '');
        maybe_late := counter_before IS NOT NULL
                      AND NOT EXISTS (SELECT FROM @schema@.counter c WHERE c.ctid = counter_before);
    END IF;
    IF maybe_late THEN
        PERFORM @schema@._put_in_order(aggregate_type, aggregate_id, after, (
            SELECT CASE WHEN c.burst < 32 THEN c.last_seq
                        ELSE (SELECT max(e.seq) FROM @schema@.event e WHERE e.ref = c.ref) END
            FROM @schema@._counter_of(_record_change.aggregate_type, _record_change.aggregate_id) c));
    END IF;
END
$$;
