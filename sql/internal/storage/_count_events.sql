-- Adds events that were just stored to the size of the calling transaction. `counted` is what _counted_events gave before.
--
-- The transaction's setting `counted` follows savepoints. It is "<first id> <last id> <size>", or the id of the only
-- event, which writes no row. The session's own value is 0, so that no events can be told from a RESET ALL.
-- From the eighth event on, the row is left to a trigger at commit, while the setting `size_deferred` says that it waits.
CREATE OR REPLACE FUNCTION @schema@._count_events(counted text, added bigint, first_id bigint, last_id bigint)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    own_first bigint := coalesce(nullif(split_part(counted, ' ', 1), '0')::bigint, first_id);
    own_size bigint := added + CASE counted WHEN '0' THEN 0 ELSE coalesce(nullif(split_part(counted, ' ', 3), '')::bigint, 1) END;
BEGIN
    counted := set_config('@schema@.counted', concat_ws(' ', own_first, last_id, own_size), true);
    IF own_size > 1 AND current_setting('@schema@.size_deferred', true) IS DISTINCT FROM 'on' THEN
        INSERT INTO @schema@.transaction_size (txid, size, first_id, last_id, deferred)
        VALUES (@schema@._own_txid(), own_size, own_first, last_id, added = 1 AND own_size >= 8) ON CONFLICT DO NOTHING;
    END IF;
    RETURN counted;
END
$$;
