-- The calling transaction's ce-txid. PostgreSQL's own id can come again after a move, a restore or a failover,
-- so each run of a server scrambles it in another way. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._own_txid() RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT txid_current() # @schema@._run_key()
$$;
