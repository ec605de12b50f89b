-- Merges results of _secrecy.
CREATE OR REPLACE FUNCTION @schema@._highest_secrecy(parts jsonb[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET jit = off AS $$
    SELECT jsonb_object_agg(c.name, c.level)
    FROM (SELECT e.key, max(e.value::integer) FROM unnest(parts) part, jsonb_each(part) e GROUP BY e.key) c (name, level)
$$;
