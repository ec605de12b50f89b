-- The id of this run of the server. The first call after a restart, crash or failover makes a new one, and ends all leases.
-- A crashed backend restarts the server's own processes but not the postmaster, so their ids are compared too.
CREATE OR REPLACE FUNCTION @schema@._current_boot() RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    pids integer[] := ARRAY(SELECT a.pid FROM pg_stat_get_activity(NULL) a WHERE a.datid IS NULL AND a.usesysid IS NULL);
    known bigint := (SELECT i.id FROM @schema@._boot_id i, @schema@.boot b WHERE b.server_pids && pids OR pids = '{}');
BEGIN
    IF known IS NOT NULL THEN
        RETURN known;
    END IF;
    INSERT INTO @schema@.boot AS b (id, server_started_at, server_pids)
    VALUES (extract(epoch FROM clock_timestamp()) * 1e6, pg_postmaster_start_time(), pids)
    ON CONFLICT (only_row) DO UPDATE
        SET id = excluded.id, server_started_at = excluded.server_started_at, server_pids = pids
        WHERE b.server_started_at <> excluded.server_started_at OR NOT (b.server_pids && pids OR pids = '{}');
    IF FOUND THEN
        DELETE FROM @schema@.publisher;
        UPDATE @schema@.lane SET holder = NULL, given_up_at = now() WHERE holder IS NOT NULL;
    END IF;
    RETURN (SELECT i.id FROM @schema@._boot_id i);
END
$$;
