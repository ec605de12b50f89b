-- Puts the change that was just stored ahead of those of the same row that happened after it. STABLE: see _record_change.
CREATE OR REPLACE FUNCTION @schema@._order_change(aggregate_type text, aggregate_id text, after text) RETURNS boolean
LANGUAGE plpgsql STABLE @plan_by_index@ SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    counter_before tid;
BEGIN
    -- Without reading an index: see _count_serializable. The aggregate had no event in this transaction,
    -- or none that is newer than a row which the statement's snapshot shows.
    IF current_setting('transaction_isolation') = 'serializable' THEN
        counter_before := nullif(current_setting('@schema@.counter_before'), '');
        IF counter_before IS NULL OR EXISTS (SELECT FROM @schema@.counter c WHERE c.ctid = counter_before) THEN
            RETURN false;
        END IF;
    END IF;
    PERFORM @schema@._put_in_order(aggregate_type, aggregate_id, after, @schema@._seen_count(aggregate_type, aggregate_id));
    RETURN true;
END
$$;
