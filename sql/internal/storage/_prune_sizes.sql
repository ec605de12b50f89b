-- Takes the txid of each event that was just pruned, and drops the sizes of the transactions that have none left.
-- The caller holds the lock of pruning.
CREATE OR REPLACE FUNCTION @schema@._prune_sizes(txids bigint[]) RETURNS void
LANGUAGE plpgsql @plan_in_order@ AS $$
BEGIN
    WITH reckoned AS (
        SELECT g.txid, total.pruned, total.pruned >= top.size AS is_gone
        FROM (SELECT x AS txid, count(*) AS events FROM unnest(txids) x GROUP BY 1) g,
        @schema@._transaction_of(g.txid) top,
        LATERAL (SELECT g.events + coalesce((SELECT t.pruned FROM @schema@.transaction_size t
                                             WHERE t.txid = g.txid AND t.size = 0), 0) AS pruned) total
    ), noted AS (
        INSERT INTO @schema@.transaction_size (txid, size, pruned)
        SELECT r.txid, 0, r.pruned FROM reckoned r WHERE NOT r.is_gone
        ON CONFLICT (txid, size) DO UPDATE SET pruned = excluded.pruned
    )
    DELETE FROM @schema@.transaction_size t WHERE t.txid = ANY (ARRAY(SELECT r.txid FROM reckoned r WHERE r.is_gone));
END
$$;
