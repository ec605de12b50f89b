-- What keeps vacuum from removing the outbox's dead rows: sessions, prepared transactions and
-- replication slots whose snapshot is older than 5 minutes, or than the last 100,000 events.
-- The oldest five, as [{"kind", "name", "pid", "age_seconds", "many_events"}]. A session's age is
-- null unless the outbox's owner may see it (pg_read_all_stats); the events tell without that.
-- Standbys and slots have no age. A slot has a pid while its standby is connected.
CREATE OR REPLACE FUNCTION @schema@.snapshot_holders() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    too_far integer := @schema@._transactions_since(100000);
BEGIN
    RETURN (
        WITH every_one (kind, name, pid, since, own, oldest_seen) AS (
            SELECT CASE WHEN a.datid IS NULL THEN 'standby' ELSE 'session' END,
                   a.usename || coalesce(', ' || nullif(a.application_name, ''), ''), a.pid, a.xact_start,
                   a.backend_xid, CASE WHEN a.datid IS NULL OR a.datname = current_database() THEN a.backend_xmin END
            FROM pg_stat_activity a
            -- A vacuum holds nothing back. Autovacuum has no user.
            WHERE a.usename IS NOT NULL AND a.pid <> pg_backend_pid()
              AND NOT EXISTS (SELECT FROM pg_stat_progress_vacuum v WHERE v.pid IN (a.pid, a.leader_pid))
            UNION ALL
            SELECT 'prepared', p.gid, NULL, p.prepared, p.transaction, NULL FROM pg_prepared_xacts p
            UNION ALL
            SELECT 'slot', s.slot_name, s.active_pid, NULL, NULL, s.xmin
            FROM pg_replication_slots s WHERE s.wal_status IS DISTINCT FROM 'lost'
        ), aged AS (
            -- An open write, in any database, makes every new snapshot as old as itself. Only the writer is to blame.
            SELECT e.*, greatest(age(e.own), age(e.oldest_seen)) AS behind,
                   greatest(age(e.own), CASE WHEN NOT EXISTS (SELECT FROM every_one w WHERE w.own = e.oldest_seen)
                                             THEN age(e.oldest_seen) END) AS blame
            FROM every_one e
        ), holders AS (
            SELECT * FROM aged
            WHERE blame >= too_far OR (behind IS NOT NULL AND since < statement_timestamp() - interval '5 minutes')
            ORDER BY behind DESC, since LIMIT 5)
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'kind', kind, 'name', name, 'pid', pid, 'age_seconds', @schema@._seconds_since(since),
            'many_events', coalesce(blame >= too_far, false)) ORDER BY behind DESC, since), '[]')
        FROM holders);
END
$$;
