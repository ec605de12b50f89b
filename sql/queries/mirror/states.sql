-- The state of each copy that still exists, or only of the one with id $3. $1 and $2 are as homes.sql gives them.
SELECT to_jsonb(m) - 'team' || jsonb_build_object(
           'home', $1::text, 'current', $2::boolean, 'oid', c.oid::bigint, 'name', format('%I.%I', n.nspname, c.relname))
FROM {{schema}}.outboxd_mirror m JOIN pg_class c ON c.oid = m.target JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE $3::integer IN (0, m.id)
