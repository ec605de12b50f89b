-- On the source: the columns of table $1 that publication $2 carries or may have carried, and how to write each type.
-- $3 is a JSON array of the columns as the log has them, {"name", "type", "modifier", "logged_type"}, or NULL for the
-- table's present ones. `logged_type` is the log's name for the base type, in case the type has been dropped since.
-- The letters are those of enum form in include/outboxd/capture/cell.h.
WITH RECURSIVE present AS (
    SELECT a.* FROM pg_attribute a
    WHERE a.attrelid = $1 AND a.attnum > 0
      AND (a.attgenerated = '' OR a.attgenerated = 's' AND EXISTS (
               SELECT FROM pg_publication p WHERE p.pubname = $2::text AND to_jsonb(p) ->> 'pubgencols' = 's'))
), given AS (
    SELECT g.place, g.name, g.type, g.modifier, g.logged_type
    FROM ROWS FROM (json_to_recordset($3) AS (name text, type oid, modifier integer, logged_type text))
         WITH ORDINALITY g (name, type, modifier, logged_type, place)
    UNION ALL
    SELECT p.attnum, p.attname, p.atttypid, p.atttypmod, NULL FROM present p WHERE $3 IS NULL AND NOT p.attisdropped
), under (place, type) AS (
    SELECT g.place, coalesce((SELECT t.oid FROM pg_type t WHERE t.oid = g.type), to_regtype(g.logged_type), 'text'::regtype)
    FROM given g
    UNION ALL
    SELECT u.place, t.typbasetype FROM under u JOIN pg_type t ON t.oid = u.type AND t.typbasetype <> 0
), forms (type, form, as_element) AS (
    VALUES ('bool'::regtype, 'b', true), ('int2', 'i', true), ('int4', 'i', true), ('int8', 'i', true),
           ('float4', 'f', true), ('float8', 'f', true), ('numeric', 'n', true), ('timestamp', 's', true),
           ('timestamptz', 'z', true), ('json', 'j', false), ('jsonb', 'j', false), ('bpchar', 'p', false),
           ('interval', 'v', false)
)
SELECT json_build_object(
    'present', (SELECT json_agg(json_build_object('id', p.attnum, 'name', p.attname, 'oid', p.atttypid::bigint,
                                                  'dropped', p.attisdropped)
                                ORDER BY p.attnum) FROM present p),
    'columns', (
        SELECT json_agg(json_build_object(
            'name', g.name, 'quoted', quote_ident(g.name), 'oid', g.type::bigint,
            'base', format_type(t.oid, -1), 'array', a.is_array,
            'type', coalesce(nullif(format_type(g.type, g.modifier), '???'), format_type(t.oid, -1)),
            'form', coalesce((SELECT f.form FROM forms f
                              WHERE CASE WHEN a.is_array THEN f.type = t.typelem AND f.as_element ELSE f.type = t.oid END),
                             CASE WHEN t.typname = 'citext' THEN 'c' ELSE 't' END),
            -- The schema of its index's operators, which the pinned search_path may lack.
            'operators', (SELECT o.opcnamespace::regnamespace::text
                          FROM pg_index i, unnest(i.indkey::smallint[], i.indclass::oid[]) k (attnum, class), pg_opclass o
                          WHERE $3 IS NULL AND i.indrelid = $1 AND (i.indisprimary OR i.indisreplident)
                            AND k.attnum = g.place AND o.oid = k.class LIMIT 1)) ORDER BY g.place)
        FROM given g JOIN under u ON u.place = g.place JOIN pg_type t ON t.oid = u.type AND t.typbasetype = 0,
             LATERAL (SELECT t.typcategory = 'A' AND t.typdelim = ',') a (is_array)))
