-- Gives each role what follows from its levels, takes all else away, and warns of what it took.
-- `outboxd migrate` calls it. Only the owner can.
CREATE OR REPLACE FUNCTION @schema@.restore_access() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    members jsonb := @schema@._lock_access();
    surplus record;
BEGIN
    FOR surplus IN
        SELECT CASE d.role WHEN 0 THEN 'PUBLIC' ELSE 'role ' || d.role::regrole END AS holder, count(*), min(d.object)
        FROM @schema@._access_differences(members) d
        -- PostgreSQL lets PUBLIC execute each new function.
        WHERE d.grantor IS NOT NULL AND (d.role, d.kind) <> (0, 'FUNCTION')
          -- A retired function is about to be dropped.
          AND strpos(@schema@._manifest(), '- - function ' || d.object) = 0
        GROUP BY d.role ORDER BY 1
    LOOP
        RAISE WARNING 'outbox: revoked from % the privileges that no level of its gives: %, such as on %',
            surplus.holder, surplus.count, surplus.min;
    END LOOP;
    PERFORM @schema@._apply_access(members, NULL);
END
$$;
