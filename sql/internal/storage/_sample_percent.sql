-- The share of a table, for TABLESAMPLE SYSTEM, that reads about 200 pages. 100 for a small one.
CREATE OR REPLACE FUNCTION @schema@._sample_percent(relation regclass) RETURNS real
LANGUAGE sql STABLE AS $$
    SELECT least(100, 100 * 200.0 * current_setting('block_size')::integer / greatest(pg_relation_size(relation), 1))
$$;
