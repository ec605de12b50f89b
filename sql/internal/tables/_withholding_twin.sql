-- Which aggregate type of _known_secrets withholds a column that this tracked table publishes, or NULL. A detached
-- partition, a backup or the other table of a swap holds the same secrets. The name is enough if `exclude` gave it. Any other
-- may be as common as created_at, so the two must also share most of the narrower one's columns, the key aside.
CREATE OR REPLACE FUNCTION @schema@._withholding_twin(rel regclass, secrets jsonb) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH own AS MATERIALIZED (
        SELECT c.name, c.published, c.number = ANY (@schema@._key_numbers(t.rel)) AS in_key
        FROM @schema@.tracked t, @schema@._choice_columns(t.choice) c WHERE t.rel = _withholding_twin.rel)
    SELECT other.key FROM jsonb_each(secrets) other, LATERAL (
        SELECT max(c.level) FILTER (WHERE c.published), count(*), count(c.level), count(*) FILTER (WHERE c.in_key AND c.level = 0)
        FROM (SELECT own.*, (other.value -> own.name)::integer AS level FROM own) c) found (level, width, shared, keys)
    WHERE found.level = 2 OR found.level = 1 AND 2 * (found.shared - found.keys)
        > least(found.width, (SELECT count(*) FROM jsonb_object_keys(other.value))) - found.keys
    ORDER BY other.key COLLATE "C" LIMIT 1
$$;
