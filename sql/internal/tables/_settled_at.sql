-- When an event took effect: at its transaction's commit where PostgreSQL keeps that time and `as_written` says that the
-- row is still that transaction's, else with its transaction's last event.
CREATE OR REPLACE FUNCTION @schema@._settled_at(txid bigint, created_at timestamptz, writer xid, as_written boolean)
RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest(
        created_at,
        (SELECT (SELECT e.created_at FROM @schema@.event e WHERE e.id = t.last_id) FROM @schema@._transaction_of(txid) t),
        CASE WHEN as_written AND current_setting('track_commit_timestamp')::boolean
             THEN pg_xact_commit_timestamp(writer) END);
END
$$;
