-- After events were deleted other than by pruning: drops the sizes of the transactions that have none left,
-- the caller's among them. It reads every event.
CREATE OR REPLACE FUNCTION @schema@._forget_sizes() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM @schema@.transaction_size t WHERE NOT EXISTS (SELECT FROM @schema@.event e WHERE e.txid = t.txid);
    PERFORM set_config('@schema@.counted', '0', true)
    WHERE NOT EXISTS (SELECT FROM @schema@.event e WHERE e.txid = (SELECT @schema@._own_txid()));
END
$$;
