-- The levels that grant_access has given. Revoking a role's USAGE on the schema ends them all.
CREATE OR REPLACE FUNCTION @schema@._access_record() RETURNS TABLE (member oid, level text)
LANGUAGE sql STABLE AS $$
    SELECT a.grantee, t.attname::text COLLATE "default"
    FROM pg_class c JOIN pg_attribute t ON t.attrelid = c.oid, aclexplode(t.attacl) a
    WHERE c.oid = '@schema@.granted'::regclass AND t.attnum > 0 AND a.privilege_type = 'REFERENCES'
      AND a.grantor = c.relowner AND a.grantee NOT IN (0, c.relowner)
      AND a.grantee IN (SELECT u.grantee FROM pg_namespace n, aclexplode(n.nspacl) u
                        WHERE n.oid = c.relnamespace AND u.privilege_type = 'USAGE')
$$;
