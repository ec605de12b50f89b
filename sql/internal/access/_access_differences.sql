-- Where the privileges differ from those that follow from `members`, which is [{"member", "level"}].
-- One that is lacking has no grantor. One that is surplus has, and so has one that can be passed on.
CREATE OR REPLACE FUNCTION @schema@._access_differences(members jsonb)
RETURNS TABLE (role oid, level text, privilege text, kind text, object text, "column" text, grantor oid, owner oid)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off SET jit = off
SET enable_nestloop = off AS $$
    WITH ours AS MATERIALIZED (
        SELECT * FROM @schema@._access_objects()
    ), of_level (level, privilege, kind, object, "column") AS (
        SELECT unnest(o.levels), CASE o.kind WHEN 'FUNCTION' THEN 'EXECUTE' ELSE 'SELECT' END, o.kind, o.object, NULL
        FROM ours o
        UNION ALL
        SELECT level, each.* FROM unnest('{writer, publisher, operator, consumer}'::text[]) level, LATERAL (VALUES
            ('USAGE', 'SCHEMA', '@schema@', NULL), ('EXECUTE', 'FUNCTION', format('@schema@._is_%s()', level), NULL),
            ('REFERENCES', 'TABLE', '@schema@.granted', level)) each
        UNION ALL
        SELECT e.level, e.privilege, 'TABLE', e.object, e."column" FROM @schema@._access_extras() e
    ), emitting (rel, adopted) AS (
        SELECT t.rel::oid, t.adopted FROM @schema@.tracked t
        UNION ALL
        -- Truncation and schema-only dumps leave only the triggers.
        SELECT g.tgrelid, g.tgname = '@schema@_adopt' FROM pg_trigger g
        WHERE g.tgname IN ('@schema@_track', '@schema@_adopt') AND NOT EXISTS (SELECT FROM @schema@.tracked)
    ), due AS (
        SELECT m.member AS role, l.* FROM jsonb_to_recordset(members) m (member oid, level text) JOIN of_level l USING (level)
        UNION
        -- Adding a partition attaches the trigger functions, which takes EXECUTE.
        SELECT c.relowner, NULL, 'EXECUTE', 'FUNCTION', unnest(@schema@._trigger_functions(e.adopted)), NULL
        FROM emitting e JOIN pg_class c ON c.oid = e.rel
    ), held AS (
        SELECT a.grantee AS role, a.privilege_type AS privilege, o.kind, o.object, o."column", a.grantor, o.owner,
               a.grantor = o.owner AND NOT a.is_grantable AS plain
        FROM ours o, aclexplode(o.acl) a WHERE a.grantee <> o.owner
    )
    SELECT coalesce(h.role, d.role), d.level, coalesce(h.privilege, d.privilege), coalesce(h.kind, d.kind),
           coalesce(h.object, d.object), coalesce(h."column", d."column"), h.grantor, h.owner
    FROM held h FULL JOIN due d
        ON (d.role, d.privilege, d.object COLLATE "C", coalesce(d."column", '') COLLATE "C", true)
         = (h.role, h.privilege, h.object COLLATE "C", coalesce(h."column", '') COLLATE "C", h.plain)
    WHERE (h.role IS NULL OR d.role IS NULL)
      AND coalesce(h.role, d.role) <> (SELECT c.relowner FROM pg_class c WHERE c.oid = '@schema@.granted'::regclass)
      AND (h.role IS NOT NULL OR d.level IS NOT NULL OR NOT has_function_privilege(d.role, to_regprocedure(d.object), 'EXECUTE'))
$$;
