-- Adds events that were just stored to the size of the calling transaction. `counted` is what _counted_events gave before.
--
-- The setting `counted` holds {txid, size, first id, last id}, and follows savepoints. It outlives the transaction, so
-- that another txid there proves an event to be the first, which writes no row. From the eighth on, the row is left
-- to a trigger at commit. The setting `size_deferred` says that the trigger is waiting.
CREATE OR REPLACE FUNCTION @schema@._count_events(txid bigint, counted bigint[], added bigint, first_id bigint,
                                                  last_id bigint) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    total bigint[] := CASE WHEN counted[1] = txid THEN ARRAY[txid, counted[2] + added, counted[3], last_id]
                           ELSE ARRAY[txid, added, first_id, last_id] END;
    noted text := set_config('@schema@.counted', total::text, false);
BEGIN
    IF total[2] > 1 AND current_setting('@schema@.size_deferred', true) IS DISTINCT FROM 'on' THEN
        INSERT INTO @schema@.transaction_size (txid, size, first_id, last_id, deferred)
        VALUES (total[1], total[2], total[3], total[4], added = 1 AND total[2] >= 8) ON CONFLICT DO NOTHING;
    END IF;
    RETURN noted;
END
$$;
