-- What keeps the changes of tracked and adopted tables from being seen, each with its remedy.
CREATE OR REPLACE FUNCTION @schema@.tracking_problems() RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH known AS (
        SELECT t.*, CASE WHEN t.adopted THEN format('Run SELECT @schema@.adopt(%L)', t.rel)
                         ELSE format('Run SELECT @schema@.track(%L)', t.rel) END AS again
        FROM @schema@.tracked t WHERE EXISTS (SELECT FROM pg_class c WHERE c.oid = t.rel)
    ), found (name, problem, remedy) AS (
        SELECT k.aggregate_type,
               format('trigger %s on %s is %s', wanted, member,
                      CASE WHEN g.oid IS NULL THEN 'missing'
                           WHEN g.tgenabled = 'O' THEN 'off under session_replication_role = replica'
                           ELSE 'disabled' END),
               k.again || CASE WHEN wanted = 'outbox_track' THEN ', then outboxd reconcile --repair' ELSE '' END
        FROM known k CROSS JOIN @schema@._table_tree(k.rel) member
        CROSS JOIN unnest(CASE WHEN k.adopted THEN '{outbox_adopt}'::name[]
                               ELSE '{outbox_track,outbox_truncate}' END) wanted
        LEFT JOIN pg_trigger g ON g.tgrelid = member AND g.tgname = wanted
        WHERE g.oid IS NULL OR g.tgenabled <> 'A'
        UNION ALL
        SELECT k.aggregate_type, 'its primary key is missing or deferrable',
               'Give it a primary key that is not deferrable'
        FROM known k WHERE NOT k.adopted AND NOT EXISTS (
            SELECT FROM pg_constraint c WHERE c.conrelid = k.rel AND c.contype = 'p' AND NOT c.condeferrable)
        UNION ALL
        SELECT k.aggregate_type, format('column %I, which was named to @schema@.track, is renamed or gone', named),
               'Run @schema@.track again, naming the columns as they are now'
        FROM known k, jsonb_object_keys(k.choice -> 'named') named
        WHERE NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = k.rel AND a.attname = named::name)
        UNION ALL
        SELECT k.aggregate_type, 'its owner has changed, and cannot add a partition', k.again
        FROM known k JOIN pg_class c ON c.oid = k.rel
        WHERE c.relkind = 'p'
          AND NOT has_function_privilege(c.relowner, (@schema@._trigger_functions(k.adopted))[1], 'EXECUTE')
        UNION ALL
        SELECT t.aggregate_type, 'the table was dropped',
               format('Run SELECT @schema@.untrack(%s), or track the table that replaces it', t.rel::oid)
        FROM @schema@.tracked t WHERE t.rel NOT IN (SELECT rel FROM known)
        UNION ALL
        SELECT g.tgrelid::regclass::text, 'it emits changes, but the outbox has no record of tracking it',
               'Run @schema@.track or @schema@.untrack on it'
        FROM pg_depend d JOIN pg_trigger g ON g.oid = d.objid
        WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = to_regproc('@schema@._capture_change')
          AND d.classid = 'pg_trigger'::regclass AND g.tgparentid = 0
          AND g.tgrelid NOT IN (SELECT rel FROM known))
    SELECT coalesce(jsonb_agg(jsonb_build_object('table', name, 'problem', problem, 'remedy', remedy)
                              ORDER BY name, problem), '[]')
    FROM found
$$;
