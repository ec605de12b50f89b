-- Finds in the tables what _count_events noted for the calling transaction, after RESET ALL has cleared that. Pools
-- reset between transactions, so the answer NULL, for no event, must be cheap and read no index under SERIALIZABLE.
CREATE OR REPLACE FUNCTION @schema@._recount_events() RETURNS text
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    own_txid bigint := @schema@._own_txid();
    drawn bigint;
    drawn_here boolean;
    top @schema@.transaction_size;
BEGIN
    -- The block writes nothing, so it takes no transaction id of its own.
    BEGIN
        drawn := currval('@schema@.position');
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        RETURN NULL;
    END;
    IF current_setting('transaction_isolation') <> 'serializable' THEN
        SELECT e.txid IS NOT DISTINCT FROM own_txid INTO drawn_here FROM @schema@.event e WHERE e.id = drawn;
    END IF;
    -- The session's last event may have been rolled back. A transaction that still has one holds this lock.
    IF drawn_here IS NULL THEN
        drawn_here := EXISTS (SELECT FROM pg_locks l WHERE l.pid = pg_backend_pid() AND l.mode = 'RowExclusiveLock'
                                                       AND l.relation = '@schema@.event'::regclass);
    END IF;
    IF NOT drawn_here THEN
        RETURN NULL;
    END IF;

    SELECT * INTO top FROM @schema@._transaction_of(own_txid);
    IF FOUND THEN
        RETURN (SELECT concat_ws(' ', top.first_id, coalesce(max(e.id), top.last_id), top.size + count(*))
                FROM @schema@.event e WHERE top.deferred AND e.id > top.last_id AND e.id <= drawn AND e.txid = own_txid);
    END IF;
    -- There is one event at most. The search ends among those that are much older than the transaction.
    RETURN (SELECT last.id::text
            FROM (SELECT e.id, e.txid FROM @schema@.event e
                  WHERE e.id <= drawn AND (e.txid = own_txid OR e.created_at < now() - interval '10 minutes')
                  ORDER BY e.id DESC LIMIT 1) last
            WHERE last.txid = own_txid);
END
$$;
