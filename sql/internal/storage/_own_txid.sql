-- The calling transaction's ce-txid. PostgreSQL's own id can come again after a move, a restore or a failover,
-- so each run of a server scrambles it in another way. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._own_txid() RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT pg_current_xact_id()::text::bigint # hashfloat8extended(date_part('epoch', pg_postmaster_start_time()), 0)
$$;
