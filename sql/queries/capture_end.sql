-- On the source: an LSN before which all that is visible by now has committed. Only flushed log is sent, so if some is
-- not, and the role may, this says to write an empty message, whose commit flushes it.
SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END AS lsn,
       CASE WHEN pg_is_in_recovery() THEN false ELSE pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn() AND (
           SELECT bool_and(has_function_privilege(p.oid, 'EXECUTE')) FROM pg_proc p
           WHERE p.proname = 'pg_logical_emit_message' AND p.pronamespace = 'pg_catalog'::regnamespace) END AS must_flush
