-- Privileges that differ from what grant_access gave, as at most 20 of [{"role", "level", "object", "privileges"}]:
-- how many a role lacks for a level, or (with no level) has beyond its levels, and on which object for one.
CREATE OR REPLACE FUNCTION @schema@.access_problems() RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH difference AS (
        SELECT * FROM @schema@._access_differences((SELECT coalesce(jsonb_agg(r), '[]') FROM @schema@._access_record() r)))
    SELECT coalesce(jsonb_agg(problem), '[]') FROM (
        SELECT CASE d.role WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(d.role) END AS role, d.level,
               min(CASE d.kind WHEN 'SCHEMA' THEN 'schema @schema@' ELSE split_part(d.object, '(', 1) END) AS object,
               count(*) AS privileges
        FROM difference d
        -- What is held in the wrong way is not lacking. tracking_problems names the owners that lack a function.
        WHERE d.grantor IS NOT NULL OR d.level IS NOT NULL AND (d.role, d.privilege, d.object) NOT IN (
            SELECT s.role, s.privilege, s.object FROM difference s WHERE s.grantor IS NOT NULL)
        GROUP BY d.role, d.level ORDER BY d.level, 1 LIMIT 20) problem
$$;
