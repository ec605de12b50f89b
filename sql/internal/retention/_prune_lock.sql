-- The key of the transaction-level advisory lock that a step of pruning takes alone, and a hold shares.
CREATE OR REPLACE FUNCTION @schema@._prune_lock() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT 8031453476610928754 # @schema_key@ -- "outboxpr" in ASCII
$$;
