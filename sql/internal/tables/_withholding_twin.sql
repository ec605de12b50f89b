-- The aggregate type of another table whose secrets this one may hold, or NULL. A detached partition, a backup or the other
-- table of a swap holds them, even when the first is no longer tracked. This one must have a column with the former or present
-- name of one that the other withholds. That is enough if `exclude` named it. Any other may be as common as created_at, so
-- the two must also share most of the narrower one's columns.
-- What this table inherits, by its identity or its name, does not count.
CREATE OR REPLACE FUNCTION @schema@._withholding_twin(rel regclass) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT other.aggregate_type
    FROM (SELECT aggregate_type, coalesce(t.choice, m.former_choice), t.rel
          FROM @schema@.tracked t FULL JOIN @schema@.table_memory m USING (aggregate_type)
          UNION ALL
          SELECT m.aggregate_type, o.value, NULL FROM @schema@.table_memory m, jsonb_each(m.older_choices) o
         ) other (aggregate_type, choice, tracked),
         LATERAL (SELECT other.choice
                  UNION
                  SELECT @schema@._present_choice(k.oid, other.choice) FROM pg_class k
                  WHERE k.oid = coalesce(other.tracked, split_part(other.choice ->> 'table', '.', 1)::oid)
                    AND (k.oid = other.tracked OR other.choice ->> 'table' = @schema@._table_token(k.oid))
                 ) version (choice),
         @schema@._choice_columns(version.choice) c,
         (SELECT n.nspname || '.' || k.relname, ARRAY(SELECT a.attname::text FROM pg_attribute a
                                                      WHERE a.attrelid = k.oid AND a.attnum > 0 AND NOT a.attisdropped)
          FROM pg_class k JOIN pg_namespace n ON n.oid = k.relnamespace WHERE k.oid = rel) own (name, names)
    WHERE other.choice ->> 'later' <> 'published' AND other.choice ->> 'table' IS DISTINCT FROM @schema@._table_token(rel)
      AND (other.aggregate_type <> own.name OR EXISTS (SELECT FROM pg_class k WHERE k.oid = other.tracked))
    GROUP BY other.aggregate_type, other.choice, version.choice, own.names
    HAVING bool_or(NOT c.published AND other.choice ->> 'later' = 'undecided' AND c.name = ANY (own.names))
        OR (bool_or(c.published IS NOT TRUE AND c.name = ANY (own.names))
            AND 2 * count(*) FILTER (WHERE c.name = ANY (own.names)) > least(count(*), cardinality(own.names)))
    ORDER BY other.aggregate_type LIMIT 1
$$;
