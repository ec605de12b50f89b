-- Keeps the result of a reconcile. A clean one ends the doubts from before it began: those about the copy, and, if
-- it compared `all_columns`, those about changes of the table that left no event.
CREATE OR REPLACE FUNCTION @schema@._compare_end(aggregate_type text, copy uuid, began jsonb, result jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    rel regclass := (SELECT t.rel FROM @schema@.tracked t WHERE t.aggregate_type = aggregate_type);
    target text := result ->> 'target';
    differences bigint := result ->> 'differences';
    repaired bigint := result ->> 'repaired';
    all_columns boolean := result ->> 'all_columns';
    began_at timestamptz := began ->> 'at';
BEGIN
    IF rel IS NOT NULL THEN
        PERFORM @schema@._record_reconcile(rel, target, differences, repaired, CASE WHEN all_columns THEN began ->> 'untraced' END);
        -- tracking_problems goes on naming the other copies only if they have been reconciled before.
        UPDATE @schema@.mirrored m SET doubt = 'rows of its table may have changed without events', doubted_at = began_at
        WHERE m.aggregate_type = aggregate_type AND m.target <> target AND m.doubt IS NULL
          AND differences = 0 AND all_columns AND began ->> 'untraced' <> 'none'
          AND NOT EXISTS (SELECT FROM @schema@.reconciled r WHERE r.aggregate_type = aggregate_type AND r.target = m.target);
    ELSIF EXISTS (SELECT FROM @schema@.captured t WHERE t.aggregate_type = aggregate_type) THEN
        DELETE FROM @schema@.reconciled r WHERE r.aggregate_type = aggregate_type AND r.target = target;
        INSERT INTO @schema@.reconciled VALUES (aggregate_type, target, clock_timestamp(), differences, repaired)
        ON CONFLICT DO NOTHING;
        PERFORM @schema@._write_journal('reconcile', NULL, jsonb_build_object(
            'table', aggregate_type, 'target', target, 'differences', differences, 'repaired', repaired))
        WHERE differences > 0;
        PERFORM @schema@._captured_reconciled(aggregate_type, began_at) WHERE differences = 0 AND all_columns;
    END IF;
    UPDATE @schema@.reconciled r SET repairs = result -> 'repairs' WHERE r.aggregate_type = aggregate_type AND r.target = target;
    UPDATE @schema@.mirrored m SET doubt = NULL, doubted_at = NULL
    WHERE m.copy = copy AND differences = 0 AND m.doubted_at < began_at;
    UPDATE @schema@.mirrored m SET clean_at = began_at WHERE m.copy = copy AND differences = 0;
END
$$;
