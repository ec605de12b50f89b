-- The backends of this role that still work for a connection of outboxd that was given up, and whether it
-- was this process's: $1 has the names of those connections, and $2 the process ids that greeted them.
-- A pooler makes such ids up, so its idle backends, which others will use, are not listed.
-- Another process has given a statement up, or is dead, once the limit in its label has passed.
SELECT a.pid, label[1] = ANY ($1::pg_catalog.text[]), extract(epoch FROM a.state_change)
FROM pg_catalog.pg_stat_activity a,
     pg_catalog.regexp_match(a.query, '^/[*] outboxd ([0-9a-f]{16}), ([0-9]{1,12}) ms [*]/') label
WHERE a.usename = session_user AND a.datname = pg_catalog.current_database()
  AND a.backend_type = 'client backend' AND a.pid <> pg_catalog.pg_backend_pid()
  AND CASE WHEN label[1] = ANY ($1) THEN a.state <> 'idle' OR a.pid = ANY ($2::integer[])
           ELSE a.state = 'active'
                AND a.query_start < pg_catalog.now() - (label[2]::bigint + 1000) * interval '1 ms' END
