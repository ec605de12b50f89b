-- The aggregate type of another table that withholds a column of this one, and whose columns include this one's or the
-- other way round; or NULL. A detached partition, a backup or the other table of a swap holds the same secrets, even
-- when the first is no longer tracked. What this table inherits, by its identity or its name, does not count.
CREATE OR REPLACE FUNCTION @schema@._withholding_twin(rel regclass) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT other.aggregate_type
    FROM (SELECT aggregate_type, coalesce(t.choice, m.former_choice), t.rel
          FROM @schema@.tracked t FULL JOIN @schema@.table_memory m USING (aggregate_type)
          UNION ALL
          SELECT m.aggregate_type, o.value, NULL FROM @schema@.table_memory m, jsonb_each(m.older_choices) o
         ) other (aggregate_type, choice, tracked),
         jsonb_to_recordset(other.choice -> 'columns') c (name text, published boolean),
         (SELECT n.nspname || '.' || k.relname, ARRAY(SELECT a.attname::text FROM pg_attribute a
                                                      WHERE a.attrelid = k.oid AND a.attnum > 0 AND NOT a.attisdropped)
          FROM pg_class k JOIN pg_namespace n ON n.oid = k.relnamespace WHERE k.oid = rel) own (name, names)
    WHERE other.choice ->> 'later' <> 'published' AND other.choice ->> 'table' IS DISTINCT FROM @schema@._table_token(rel)
      AND (other.aggregate_type <> own.name OR EXISTS (SELECT FROM pg_class k WHERE k.oid = other.tracked))
    GROUP BY other.aggregate_type, other.choice, own.names
    HAVING bool_or(c.published IS NOT TRUE AND c.name = ANY (own.names))
       AND (array_agg(c.name) @> own.names OR array_agg(c.name) <@ own.names)
    ORDER BY other.aggregate_type LIMIT 1
$$;
