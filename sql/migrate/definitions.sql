-- Holds the schema's functions, views, triggers and rules against outbox._manifest, which lists those that
-- were installed. It reads only catalogs, so it needs no privilege and trusts no installed function.
-- The fingerprints must come out the same after a dump or pg_upgrade.
WITH manifest (text) AS (
    SELECT p.prosrc FROM pg_proc p
    WHERE p.pronamespace = to_regnamespace('@schema@') AND p.proname = '_manifest' AND p.pronargs = 0
), listed AS (
    SELECT line[1] AS shape, line[2] AS body, line[3] AS name
    FROM manifest, regexp_matches(manifest.text, '^(\S+) (\S+) ((function|view|trigger) [^\r\n]*)', 'gn') line
), relation AS (
    SELECT c.* FROM pg_class c WHERE c.relnamespace = to_regnamespace('@schema@')
), described (name, place, owner, shape, body) AS (
    -- The shape is what CREATE OR REPLACE cannot change.
    SELECT 'function ' || p.oid::regprocedure, p.ctid, p.proowner,
           ROW(p.prokind, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid))::text,
           ROW(p.prosrc, l.lanname, p.prosecdef, p.proleakproof, p.proisstrict, p.provolatile, p.proparallel,
               p.procost::numeric, p.prorows::numeric, p.proconfig)::text
    FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
    WHERE p.pronamespace = to_regnamespace('@schema@') AND (p.proname, p.pronargs) <> ('_manifest', 0)
    UNION ALL
    -- Releases differ in layout, in the names that they make up for columns, and in whether they qualify
    -- the columns of a lone table. So those are left out.
    SELECT 'view ' || c.oid::regclass, r.ctid, c.relowner,
           ARRAY(SELECT ROW(a.attname, format_type(a.atttypid, a.atttypmod), a.attcollation::regcollation)
                 FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 ORDER BY a.attnum)::text,
           ROW(c.reloptions, regexp_replace(query, format('\m%s\.| AS (\w+|"\Wcolumn\W")|\s',
               (regexp_match(query, '\n   FROM \(*(\S+ ){0,1}(@schema@\.){0,1}(\w+)'))[3]), '', 'g'))::text
    FROM relation c JOIN pg_rewrite r ON r.ev_class = c.oid AND r.rulename = '_RETURN', pg_get_viewdef(c.oid) query
    WHERE c.relkind = 'v'
    UNION ALL
    SELECT format('trigger %I ON %s', g.tgname, c.oid::regclass), g.ctid, NULL, '',
           ROW(g.tgenabled, pg_get_triggerdef(g.oid))::text
    FROM relation c JOIN pg_trigger g ON g.tgrelid = c.oid AND NOT g.tgisinternal
    UNION ALL
    SELECT format('rule %I ON %s', r.rulename, c.oid::regclass), r.ctid, NULL, '', ''
    FROM relation c JOIN pg_rewrite r ON r.ev_class = c.oid AND r.rulename <> '_RETURN'
), present AS (
    SELECT name, place, owner <> (SELECT relowner FROM relation WHERE relname = 'event') AS given_away,
           left(encode(sha256(convert_to(shape, 'UTF8')), 'hex'), 8) AS shape,
           left(encode(sha256(convert_to(body, 'UTF8')), 'hex'), 16) AS body
    FROM described
)
SELECT jsonb_build_object(
    'build', (SELECT substring(manifest.text FROM 'build (\w+)') FROM manifest),
    'objects', coalesce(jsonb_agg(jsonb_build_object(
        'name', name, 'place', p.place, 'given_away', p.given_away, 'fingerprint', p.shape || ' ' || p.body,
        'state', CASE WHEN l.name IS NULL THEN 'foreign'
                      WHEN l.shape = '-' THEN 'retired'
                      WHEN p.name IS NULL THEN 'missing'
                      WHEN p.shape <> l.shape THEN 'reshaped'
                      WHEN p.body <> l.body OR p.given_away THEN 'altered'
                      ELSE 'intact' END) ORDER BY name COLLATE "C"), '[]'))
FROM present p FULL JOIN listed l USING (name)
WHERE p.name IS NOT NULL OR l.shape <> '-'
