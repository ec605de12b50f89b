-- Table $1, in either database. Two key columns sort alike if they have the same `order`.
-- `missing` is the value that ADD COLUMN gave the rows from before it, while PostgreSQL still knows it.
SELECT json_build_object(
    'identity', concat_ws(' ', pg_postmaster_start_time(), current_database(), $1::oid),
    -- hashtextextended depends on the encoding and the byte order.
    'hashing', concat_ws(' ', getdatabaseencoding(), hashtextextended('the same text everywhere', 0)),
    'layout', (SELECT {{layout}} FROM (SELECT $1::oid) own (oid)),
    'primary_key', (SELECT quote_ident(c.conname) FROM pg_constraint c WHERE c.conrelid = $1::oid AND c.contype = 'p'),
    'columns', json_agg(json_build_object(
        'name', a.attname,
        'quoted', quote_ident(a.attname),
        'type', format_type(t.oid, -1),
        'declared', format_type(a.atttypid, a.atttypmod),
        'exact', format_type(t.oid, base.modifier),
        'number', a.attnum,
        'plain', NOT a.atthasdef AND (NOT a.attnotnull OR k.place IS NOT NULL),
        'missing', CASE WHEN a.atthasmissing THEN quote_literal(array_to_string(a.attmissingval, '')) END,
        'generated', a.attgenerated <> '',
        'identity', a.attidentity = 'a',
        'key_place', k.place,
        'operators', o.opcnamespace::regnamespace::text,
        'order', CASE WHEN t.oid < 10000 THEN concat_ws(' ', t.typname, CASE
            WHEN l.collname = 'default' THEN
                (SELECT concat_ws(' ', j -> 'datlocprovider', j -> 'datcollate', j -> 'daticulocale', j -> 'datlocale')
                 FROM pg_database d, to_jsonb(d) j WHERE d.datname = current_database())
            ELSE l.collname END) END) ORDER BY a.attnum))
FROM pg_attribute a
-- t is the type under any domains.
CROSS JOIN LATERAL (
    WITH RECURSIVE layer (type, modifier, below, modifier_below) AS (
        SELECT 0::oid, -1, a.atttypid, a.atttypmod
        UNION ALL
        SELECT b.oid, layer.modifier_below, b.typbasetype, b.typtypmod FROM layer JOIN pg_type b ON b.oid = layer.below)
    SELECT type, modifier FROM layer WHERE below = 0) base
JOIN pg_type t ON t.oid = base.type
LEFT JOIN pg_collation l ON l.oid = a.attcollation
LEFT JOIN (SELECT part.* FROM (SELECT * FROM pg_index x WHERE x.indrelid = $1::oid AND (x.indisprimary OR x.indisreplident)
                               ORDER BY x.indisprimary DESC LIMIT 1) i,
                unnest(i.indkey::smallint[], i.indclass::oid[]) WITH ORDINALITY part (attnum, class, place)
           WHERE part.class IS NOT NULL) k ON k.attnum = a.attnum
LEFT JOIN pg_opclass o ON o.oid = k.class
WHERE a.attrelid = $1::oid AND a.attnum > 0 AND NOT a.attisdropped
