-- What the catalogs say of a tracked table, as far as it can show a change of rows that no trigger saw. A catalog row's
-- xmin tells that it was written, even if it was put back since. It reads only what any role may, and locks no table.
--   columns   by number: name, type, whether it is published, the catalog row's version, its type's labels, and whether
--             rows that are older than the column have a value in it
--   members   the table and its partitions by oid: name, file, whether it was created as a partition and has its first
--             file, and the versions of its triggers, which are null unless they fire always
CREATE OR REPLACE FUNCTION @schema@._table_fingerprint(rel regclass, choice jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    members regclass[] := ARRAY(SELECT @schema@._table_tree(rel));
BEGIN
    RETURN jsonb_build_object(
        'table', choice -> 'table',
        'key', @schema@._key_numbers(rel),
        'columns', (
            SELECT jsonb_object_agg(c.number, jsonb_build_object(
                'name', c.name, 'published', c.published IS TRUE, 'type', format_type(a.atttypid, NULL),
                'version', a.xmin::text,
                'filled', EXISTS (SELECT FROM pg_attribute m
                                  WHERE m.attrelid = ANY (members) AND m.attname = a.attname AND m.atthasmissing),
                'labels', CASE WHEN a.atttypid >= 16384 THEN @schema@._type_labels(a.atttypid) ELSE '{}' END))
            FROM @schema@._choice_columns(choice) c JOIN pg_attribute a ON a.attrelid = rel AND a.attnum = c.number),
        'members', (
            SELECT jsonb_object_agg(c.oid, jsonb_build_object(
                'name', c.oid::regclass::text, 'file', c.relfilenode, 'logged', c.relpersistence = 'p',
                -- ATTACH PARTITION writes every column's row again, but not those of the system columns.
                'born', c.relfilenode IN (0, c.oid) AND EXISTS (
                    SELECT FROM pg_attribute own JOIN pg_attribute system ON system.attrelid = c.oid AND system.attnum = -1
                    WHERE own.attrelid = c.oid AND own.attnum > 0 AND NOT own.attislocal
                      AND own.xmin = system.xmin AND own.cmin = system.cmin),
                'track', g.track, 'statement', g.statement, 'truncate', g.truncate))
            FROM pg_class c, LATERAL (
                SELECT min(t.xmin::text) FILTER (WHERE t.tgname = '@schema@_track') AS track,
                       min(t.xmin::text) FILTER (WHERE t.tgname = '@schema@_statement') AS statement,
                       min(t.xmin::text) FILTER (WHERE t.tgname = '@schema@_truncate') AS truncate
                FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgenabled = 'A') g
            WHERE c.oid = ANY (members)));
END
$$;
