-- What may have changed a table's rows without an event, between two fingerprints. Renaming or dropping a column,
-- widening one in place, adding one without values, a new empty partition, VACUUM FULL and CLUSTER are not among it.
CREATE OR REPLACE FUNCTION @schema@._untraced_changes(earlier jsonb, present jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF earlier -> 'table' <> present -> 'table' THEN
        RETURN ARRAY['it was restored, upgraded or replaced by another table'];
    END IF;
    RETURN ARRAY(
        WITH member AS (
            SELECT coalesce(n.value, o.value) ->> 'name' AS name, o.value AS was, n.value AS has
            FROM jsonb_each(earlier -> 'members') o FULL JOIN jsonb_each(present -> 'members') n USING (key)
        ), found (change) AS (
            SELECT CASE
                WHEN m.has IS NULL THEN format('partition %s was detached or dropped', m.name)
                WHEN m.has ->> 'track' IS NULL OR m.was -> 'track' <> m.has -> 'track'
                     OR m.was ->> 'statement' IS NOT NULL AND m.was -> 'statement' <> m.has -> 'statement'
                    THEN format('a trigger on %s was disabled or replaced', m.name)
                WHEN NOT (m.has -> 'logged')::boolean THEN format('%s was unlogged, which a crash empties', m.name)
                WHEN m.was IS NULL AND NOT (m.has -> 'born')::boolean
                    THEN format('partition %s was attached or truncated', m.name)
                WHEN m.was -> 'file' <> m.has -> 'file' AND (m.was ->> 'truncate' = m.has ->> 'truncate') IS NOT TRUE
                    THEN format('%s may have been truncated', m.name) END
            FROM member m
            UNION ALL
            SELECT format(CASE
                WHEN c.was IS NULL THEN CASE WHEN rewritten OR (c.has -> 'filled')::boolean THEN 'column %I was added with values' END
                WHEN NOT (c.was -> 'published')::boolean THEN 'column %I was exposed'
                WHEN rewritten AND c.was -> 'version' <> c.has -> 'version' THEN 'column %I was rewritten'
                WHEN c.was -> 'type' <> c.has -> 'type'
                     AND NOT ARRAY[c.was ->> 'type', c.has ->> 'type'] <@ '{text, character varying}'
                     OR NOT c.has -> 'labels' @> (c.was -> 'labels') THEN 'the type of column %I was changed' END,
                c.has ->> 'name')
            FROM (SELECT earlier -> 'columns' -> n.key, n.value FROM jsonb_each(present -> 'columns') n) c (was, has),
                 (SELECT EXISTS (SELECT FROM member m WHERE m.was -> 'file' <> m.has -> 'file')) r (rewritten)
            WHERE (c.has -> 'published')::boolean
            UNION ALL
            SELECT 'its key was changed' WHERE earlier -> 'key' <> present -> 'key')
        SELECT f.change FROM found f WHERE f.change IS NOT NULL ORDER BY f.change);
END
$$;
