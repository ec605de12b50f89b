-- For each aggregate type that withholds or has withheld a column, the _secrecy of its columns' past and present names.
-- That takes in tables which are captured, dropped or no longer tracked, those of which only a restored trigger knows,
-- and those in `schema` that another outbox tracks.
CREATE OR REPLACE FUNCTION @schema@._known_secrets(schema regnamespace) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH living (aggregate_type, rel, choice) AS MATERIALIZED (
        SELECT t.aggregate_type, t.rel, t.choice FROM @schema@.tracked t JOIN pg_class k ON k.oid = t.rel
        UNION ALL
        SELECT m.aggregate_type, k.oid::regclass, @schema@._newest_choice(k.oid, NULL, NULL)
        FROM @schema@.table_memory m,
             LATERAL (SELECT m.former_choice ->> 'table' UNION SELECT jsonb_object_keys(m.older_choices)) former (token)
             JOIN pg_class k ON k.oid = split_part(former.token, '.', 1)::oid
        WHERE former.token = @schema@._table_token(k.oid) AND NOT EXISTS (SELECT FROM @schema@.tracked t WHERE t.rel = k.oid)
        UNION ALL
        SELECT a.arguments[1], a.rel, @schema@._read_choice(a.arguments[3]::jsonb, a.arguments[2]::text[])
        FROM (SELECT g.tgrelid::regclass, @schema@._trigger_arguments(g.tgrelid, g.tgname)
              FROM pg_trigger g JOIN pg_class k ON k.oid = g.tgrelid JOIN pg_proc p ON p.oid = g.tgfoid
              WHERE p.proname = '_capture_change' AND g.tgname = p.pronamespace::regnamespace || '_track' AND g.tgparentid = 0
                AND (g.tgname = '@schema@_track' OR k.relnamespace = schema) OFFSET 0) a (rel, arguments)
    ), known (aggregate_type, secrecy) AS (
        SELECT m.aggregate_type, m.secrecy FROM @schema@.table_memory m
        UNION ALL
        SELECT t.aggregate_type, @schema@._secrecy(@schema@._read_choice(t.choice, NULL)) FROM @schema@.tracked t
        UNION ALL
        SELECT l.aggregate_type, @schema@._secrecy(version) FROM living l,
               unnest(CASE WHEN l.choice ->> 'later' <> 'published'
                           THEN ARRAY[l.choice, @schema@._present_choice(l.rel, l.choice)] END) version
        UNION ALL
        SELECT t.aggregate_type, @schema@._secrecy(@schema@._captured_choice(t)) FROM @schema@.captured t)
    SELECT jsonb_object_agg(merged.aggregate_type, merged.secrecy)
    FROM (SELECT k.aggregate_type, @schema@._highest_secrecy(array_agg(k.secrecy)) FROM known k
          WHERE k.secrecy IS NOT NULL GROUP BY 1) merged (aggregate_type, secrecy)
$$;
