-- On the source: all that capture watches. It needs no privilege.
-- $1 is the slot, $2 the publication, and $3 a JSON array of tables: {"oid", "first_name", "aggregate_type"}.
-- With $4, a table that now has the first name is taken in place of the oid.
WITH RECURSIVE publication AS (
    SELECT p.*, p.xmin::text AS version, to_jsonb(p) ->> 'pubgencols' = 's' AS has_generated
    FROM pg_publication p WHERE p.pubname = $2::text
), given AS (
    SELECT g.aggregate_type, g.first_name, named.oid AS named, CASE WHEN $4 THEN coalesce(named.oid, g.oid)
        ELSE g.oid END AS oid
    FROM json_to_recordset($3) g (oid oid, first_name text, aggregate_type text)
    LEFT JOIN LATERAL (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                       WHERE n.nspname = (parse_ident(g.first_name))[1]::name
                         AND c.relname = (parse_ident(g.first_name))[2]::name) named ON true
), tree (root, oid, born) AS (
    SELECT DISTINCT g.oid, g.oid, true FROM given g
    UNION ALL
    -- Whether it began as a partition. CREATE TABLE ... PARTITION OF leaves columns as they were first written, and ATTACH
    -- writes each again.
    SELECT t.root, i.inhrelid, t.born AND EXISTS (
               SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
                 AND a.xmin = y.xmin AND a.cmin = y.cmin)
    FROM tree t JOIN pg_inherits i ON i.inhparent = t.oid
    JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_type y ON y.oid = c.reltype
), part AS (
    SELECT t.root, c.oid, c.relkind, c.relpersistence, c.relreplident, c.relfilenode, c.xmin::text::bigint AS xid,
           -- It brought no rows.
           t.born OR e.empty AS born, e.empty,
           -- The columns by which the log names a row that is changed.
           (SELECT array_agg(a.attname ORDER BY a.attname) FROM pg_index i JOIN pg_attribute a
                ON a.attrelid = i.indrelid AND a.attnum = ANY ((i.indkey::smallint[])[0:i.indnkeyatts - 1])
            WHERE i.indrelid = c.oid AND CASE c.relreplident WHEN 'd' THEN i.indisprimary
                ELSE i.indisreplident END) AS logged
    FROM tree t JOIN pg_class c ON c.oid = t.oid,
    -- Its size needs a lock, and so is asked only where it may be 0 and nobody holds one.
    LATERAL (SELECT CASE
        WHEN c.relkind = 'p' THEN true
        WHEN c.relpages > 0 OR c.oid IN (SELECT l.relation FROM pg_locks l WHERE l.mode = 'AccessExclusiveLock') THEN false
        ELSE pg_relation_size(c.oid) = 0 END) e (empty)
), described AS (
    SELECT json_build_object(
        'oid', c.oid::bigint, 'name', c.oid::regclass::text, 'schema', quote_ident(n.nspname),
        'aggregate_type', coalesce(g.aggregate_type, n.nspname || '.' || c.relname),
        -- As _table_token gives it.
        'token', (SELECT c.oid || '.' || a.xmin::text FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum = -1),
        'usurped', g.named <> c.oid, 'partitioned', c.relkind = 'p', 'key', k.ids,
        'member', m.oid::bigint, 'rows', greatest(c.reltuples, 0)::bigint,
        'empty', (SELECT bool_and(p.empty) FROM part p WHERE p.root = c.oid),
        'may_use', has_schema_privilege(n.oid, 'USAGE'), 'may_read', has_any_column_privilege(c.oid, 'SELECT'),
        'partial', (SELECT json_agg(p.oid::regclass::text) FROM part p WHERE p.root = c.oid AND p.relreplident <> 'f'),
        'virtual', EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attgenerated = 'v'),
        'columns', (
            SELECT json_agg(json_build_object(
                'id', a.attnum, 'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod),
                'version', a.xmin::text, 'filled', a.atthasmissing OR c.relkind = 'p' AND a.atthasdef,
                'labels', (SELECT json_object_agg(e.oid, e.enumlabel) FROM pg_enum e, pg_type y
                           WHERE y.oid = a.atttypid AND e.enumtypid IN (y.oid, y.typbasetype, y.typelem)))
                               ORDER BY a.attnum)
            FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
              AND (a.attgenerated = '' OR a.attgenerated = 's' AND u.has_generated)),
        'files', (SELECT json_object_agg(p.oid,
        json_build_object('file', p.relfilenode::bigint, 'xid', p.xid, 'born', p.born))
                  FROM part p WHERE p.root = c.oid AND p.relkind <> 'p'),
        -- Its writes fail while it is published.
        'harm', CASE
            WHEN k.ids IS NULL AND c.relreplident <> 'f' THEN 'has no primary key'
            WHEN NOT k.immediate AND c.relreplident <> 'f' THEN 'has a deferrable primary key'
            WHEN to_jsonb(m) ->> 'prqual' IS NOT NULL OR to_jsonb(m) ->> 'prattrs' IS NOT NULL THEN NULL
            ELSE (SELECT CASE WHEN p.relreplident = 'f'
                              THEN format('has a generated column that is not published, and REPLICA IDENTITY FULL on %s',
                                          p.oid::regclass)
                              ELSE format('has no replica identity on %s', p.oid::regclass) END
                  FROM part p WHERE p.root = c.oid AND p.relkind = 'r' AND CASE
                      WHEN p.relreplident <> 'f' THEN p.logged IS NULL
                      ELSE current_setting('server_version_num')::integer >= 180000 AND EXISTS (
                          SELECT FROM pg_attribute a WHERE a.attrelid = p.oid AND NOT a.attisdropped AND (
                              a.attgenerated = 'v' OR a.attgenerated = 's' AND m.oid IS NOT NULL
                                  AND NOT u.has_generated)) END
                  LIMIT 1) END,
        -- The log does not show all of its changes, or not which row they are of.
        'flaw', CASE
            WHEN c.relkind NOT IN ('r', 'p') OR c.relpersistence <> 'p'
                THEN 'is not an ordinary or partitioned table, or is temporary or unlogged'
            WHEN EXISTS (SELECT FROM pg_proc f WHERE f.proname = '_capture_store' AND f.pronamespace = n.oid)
                THEN 'belongs to an outbox'
            WHEN c.relispartition THEN format('is a partition of %s', pg_partition_root(c.oid))
            WHEN c.relkind = 'r' AND EXISTS (SELECT FROM part p WHERE p.root = c.oid AND p.oid <> c.oid)
                THEN 'has children by inheritance, which its key does not cover'
            WHEN k.ids IS NULL THEN 'has no primary key, so its rows cannot be told apart'
            WHEN NOT k.immediate THEN 'has a deferrable primary key, so two rows can hold one key for a while'
            WHEN k.overlapping THEN 'has a primary key WITHOUT OVERLAPS, which has no order'
            WHEN k.loose THEN 'has a primary key with a nondeterministic collation, so one row can have many ids'
            WHEN k.generated AND NOT coalesce(u.has_generated, current_setting('server_version_num')::integer >= 180000)
                THEN 'has a generated column in its primary key, which the log leaves out'
            WHEN to_jsonb(m) ->> 'prqual' IS NOT NULL OR to_jsonb(m) ->> 'prattrs' IS NOT NULL
                THEN 'is published with a row filter or a column list, which hides changes and can make its updates fail'
            ELSE (SELECT CASE WHEN p.relkind = 'f' OR p.relpersistence <> 'p'
                              THEN format('has the foreign or unlogged partition %s', p.oid::regclass)
                              ELSE format('has another index than its key as the replica identity of %s, so the log '
                                          'does not say which row is deleted', p.oid::regclass) END
                  FROM part p WHERE p.root = c.oid
                    AND (p.relkind = 'f' OR p.relpersistence <> 'p' OR p.relkind = 'r' AND p.logged <> k.names)
                  LIMIT 1) END) AS value
    FROM (SELECT DISTINCT ON (x.oid) * FROM given x) g
    JOIN pg_class c ON c.oid = g.oid JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN publication u ON true
    LEFT JOIN pg_publication_rel m ON m.prpubid = u.oid AND m.prrelid = c.oid
    LEFT JOIN LATERAL (
        SELECT array_agg(a.attnum ORDER BY e.place) AS ids, array_agg(a.attname ORDER BY a.attname) AS names,
               bool_and(i.indimmediate) AS immediate, bool_or(i.indisexclusion) AS overlapping,
               bool_or(NOT l.collisdeterministic) AS loose, bool_or(a.attgenerated <> '') AS generated
        FROM (SELECT * FROM pg_index x WHERE x.indrelid = c.oid AND (x.indisprimary OR x.indisreplident)
              ORDER BY x.indisprimary DESC LIMIT 1) i
        CROSS JOIN unnest((i.indkey::smallint[])[0:i.indnkeyatts - 1]) WITH ORDINALITY e (attnum, place)
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = e.attnum
        LEFT JOIN pg_collation l ON l.oid = a.attcollation) k ON true
)
SELECT json_build_object(
    'identity', (SELECT format('system %s, database %s', s.system_identifier, d.oid)
                 FROM pg_control_system() s, pg_database d WHERE d.datname = current_database()),
    'database', current_database(), 'encoding', getdatabaseencoding(), 'wal_level', current_setting('wal_level'),
    'waits_for_any', current_setting('synchronous_standby_names') ~ '[*]',
    'role', quote_ident(current_user), 'quoted_publication', quote_ident($2),
    'may_stream', EXISTS (SELECT FROM pg_roles r WHERE r.rolname = current_user AND (r.rolsuper OR r.rolreplication)
                             OR r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'USAGE')),
    'standby', pg_is_in_recovery(), 'time', now(), 'lsn', w.lsn,
    -- The next transaction id. Open transactions can have ids above a snapshot's xmax.
    'xid', (SELECT x::text::bigint + age(x::xid) FROM pg_snapshot_xmax(pg_current_snapshot()) x),
    'limit_bytes', (SELECT nullif(s.setting::bigint, -1) * 1048576 FROM pg_settings s
        WHERE s.name = 'max_slot_wal_keep_size'),
    'slot', (SELECT json_build_object(
                 'confirmed', s.confirmed_flush_lsn,
                 'lost', s.wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL
                         OR coalesce(to_jsonb(s) ->> 'conflicting', 'false')::boolean,
                 'reason', to_jsonb(s) ->> 'invalidation_reason',
                 'retained_bytes', greatest(w.lsn - s.restart_lsn, 0), 'safe_bytes', s.safe_wal_size)
             FROM pg_replication_slots s WHERE s.slot_name = $1::text),
    'publication', (SELECT json_build_object(
                        'version', p.oid || '.' || p.version, 'generated', p.has_generated, 'all', p.puballtables,
                        'complete', p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND p.pubviaroot)
                    FROM publication p),
    'tables', (SELECT coalesce(json_agg(d.value), '[]') FROM described d))
FROM (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END) w (lsn)
