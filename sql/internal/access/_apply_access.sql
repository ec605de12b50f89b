-- Makes the privileges those that follow from `members`, and runs no statement where they are. With `only_role`,
-- it takes nothing from other roles but what that one has passed on.
CREATE OR REPLACE FUNCTION @schema@._apply_access(members jsonb, only_role oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    each record;
BEGIN
    FOR each IN
        SELECT DISTINCT concat(d.privilege, ' (' || quote_ident(d."column") || ')', ' ON ', d.kind, ' ', d.object) AS what,
               d.grantor <> d.owner AS passed_on, d.grantor::regrole,
               CASE d.role WHEN 0 THEN 'PUBLIC' ELSE d.role::regrole::text END AS role
        FROM @schema@._access_differences(members) d
        WHERE d.grantor IS NOT NULL AND (only_role IS NULL OR only_role IN (d.role, d.grantor)) ORDER BY passed_on
    LOOP
        IF each.passed_on THEN
            -- Only its grantor can revoke it, or else the loss of the grantor's option on that very column.
            EXECUTE format('GRANT %1$s TO %2$s WITH GRANT OPTION; REVOKE %1$s FROM %2$s CASCADE', each.what, each.grantor);
        ELSE
            EXECUTE format('REVOKE %s FROM %s CASCADE', each.what, each.role);
        END IF;
    END LOOP;
    -- Asked again, since revoking on a table also revokes on its columns.
    FOR each IN
        SELECT DISTINCT concat(d.privilege, ' (' || quote_ident(d."column") || ')', ' ON ', d.kind, ' ', d.object) AS what,
               d.role::regrole
        FROM @schema@._access_differences(members) d WHERE d.grantor IS NULL ORDER BY role, what
    LOOP
        EXECUTE format('GRANT %s TO %s', each.what, each.role);
    END LOOP;
END
$$;
