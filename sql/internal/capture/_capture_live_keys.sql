-- For a TRUNCATE: the next aggregates of a captured table, and whether each may be a live row. One whose events are
-- all pruned may be. `key` is given where the id is a hash.
CREATE OR REPLACE FUNCTION @schema@._capture_live_keys(type text, after text)
RETURNS TABLE (id text, live boolean, key text)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
    SELECT c.aggregate_id,
           coalesce((SELECT e.event_type <> 'deleted' FROM @schema@.event e WHERE e.ref = c.ref
               ORDER BY e.seq DESC LIMIT 1), true),
           CASE WHEN starts_with(c.aggregate_id, 'sha256:') THEN (
               SELECT k.key FROM @schema@.captured_key k WHERE k.aggregate_type = c.aggregate_type
                   AND k.aggregate_id = c.aggregate_id) END
    FROM @schema@.counter c
    WHERE c.aggregate_type = (SELECT t.aggregate_type FROM @schema@.captured t WHERE t.aggregate_type = type COLLATE "C")
      AND c.aggregate_id > after COLLATE "C"
    ORDER BY c.aggregate_id LIMIT 2000
$$;
