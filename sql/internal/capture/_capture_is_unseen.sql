-- Whether an event is of a transaction of the source that a snapshot there did not see. Any other event's txid,
-- XOR the salt, is far beyond what a source can have reached.
CREATE OR REPLACE FUNCTION @schema@._capture_is_unseen(txid bigint, salt bigint, snapshot pg_snapshot) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN (txid # salt) >> 46 = 0 THEN NOT pg_visible_in_snapshot((txid # salt)::text::xid8, snapshot)
        ELSE false END
$$;
