-- One row, with the ce-txsize of a kept event's transaction: NULL if it has none. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._transaction_size(txid bigint) RETURNS TABLE (size bigint)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN txid IS NOT NULL
                THEN coalesce((SELECT t.size FROM @schema@._transaction_of(_transaction_size.txid) t), 1) END
$$;
