-- What keeps or has kept the changes of tracked and adopted tables from being seen, each with its remedy.
CREATE OR REPLACE FUNCTION @schema@.tracking_problems() RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM @schema@.tracked) AND NOT EXISTS (
        SELECT FROM pg_depend d WHERE d.refclassid = 'pg_proc'::regclass AND d.classid = 'pg_trigger'::regclass
                                  AND d.refobjid = to_regproc('@schema@._capture_change')) THEN
        RETURN '[]';
    END IF;
    RETURN (
        WITH known AS (
            SELECT t.*, t AS entry, CASE WHEN NOT t.adopted THEN @schema@._present_choice(t.rel, t.choice) END AS present,
                   CASE WHEN t.adopted THEN format('Run SELECT @schema@.adopt(%L)', t.rel)
                        ELSE format('Run SELECT @schema@.track(%L)', t.rel) END AS again
            FROM @schema@.tracked t WHERE EXISTS (SELECT FROM pg_class c WHERE c.oid = t.rel)
        ), noticed (name, problem, remedy) AS (
            SELECT k.aggregate_type,
                   format('trigger %s on %s is %s', wanted, member,
                          CASE WHEN g.oid IS NULL THEN 'missing'
                               WHEN g.tgenabled = 'O' THEN 'off under session_replication_role = replica'
                               ELSE 'disabled' END),
                   k.again
            FROM known k CROSS JOIN @schema@._table_tree(k.rel) member
            CROSS JOIN unnest(CASE WHEN k.adopted THEN '{@schema@_adopt}'::name[]
                                   ELSE '{@schema@_track, @schema@_statement, @schema@_truncate}' END) wanted
            LEFT JOIN pg_trigger g ON g.tgrelid = member AND g.tgname = wanted
            -- Without a statement trigger, rows are only recorded more slowly.
            WHERE g.oid IS NULL AND wanted <> '@schema@_statement' OR g.tgenabled <> 'A'
            UNION ALL
            SELECT k.aggregate_type, 'it ' || problem, 'Give it another primary key, or expose a withheld column of it'
            FROM known k, @schema@._key_problem(k.rel, k.present) problem WHERE NOT k.adopted AND problem IS NOT NULL
            UNION ALL
            SELECT k.aggregate_type, format('column %I is withheld, since it is new or may be an excluded one', c.name),
                   format('Run SELECT @schema@.track(%1$L, exclude => %2$L) to keep it out, '
                          'or SELECT @schema@.expose(%1$L, %2$L) if it holds no secret', k.rel, ARRAY[c.name])
            FROM known k, @schema@._choice_columns(k.present) c WHERE c.published IS NULL
            UNION ALL
            SELECT k.aggregate_type, format('the tracked table is now %s, and another one has its name', k.rel),
                   format('To follow the new one, run SELECT @schema@.untrack(%1$L), @schema@.track(%2$L); '
                          'to stay with the old one, SELECT @schema@.accept_untraced(%1$L, ''REASON'')', k.rel, usurper)
            FROM known k, @schema@._usurper(k.entry) usurper WHERE NOT k.adopted AND usurper IS NOT NULL
            UNION ALL
            SELECT k.aggregate_type, left_open.problem,
                   format('Run outboxd reconcile --repair until it finds nothing, or, without a copy to mend, '
                          'SELECT @schema@.accept_untraced(%L, ''REASON'')', k.rel)
            FROM (SELECT * FROM known WHERE NOT adopted OFFSET 0) k,
            @schema@._open_span(k.entry, @schema@._table_fingerprint(k.rel, k.present)) span, LATERAL (
                SELECT 'rows may have changed without events: ' || array_to_string(span.changes, '; ')
                WHERE span.changes IS NOT NULL
                UNION ALL
                SELECT format('the copy %s was last reconciled before rows may have changed without events', r.target)
                FROM @schema@.reconciled r
                WHERE span.changes IS NULL AND r.aggregate_type = k.aggregate_type
                  AND r.finished_at < (SELECT max(u.until) FROM @schema@.untraced u WHERE u.aggregate_type = k.aggregate_type)
            ) left_open (problem)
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
        FROM noticed);
END
$$;
