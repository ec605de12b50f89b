-- A number that tells one logical copy of the outbox from another, and outlasts a restart. NULL without the seed rows.
CREATE OR REPLACE FUNCTION @schema@._home_key() RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(concat_ws(' ', d.oid, h.tableoid, h.xmin), 0)
    FROM @schema@.home h, pg_database d WHERE d.datname = current_database()
$$;
