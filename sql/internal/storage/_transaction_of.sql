-- The row that describes a transaction of several events, while one of them is kept. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._transaction_of(txid bigint) RETURNS SETOF @schema@.transaction_size
LANGUAGE sql STABLE AS $$
    SELECT * FROM @schema@.transaction_size t WHERE t.txid = _transaction_of.txid ORDER BY t.size DESC LIMIT 1
$$;
