-- False in a logical copy: one made by a dump, from a template or by a subscription. See outbox.home.
CREATE OR REPLACE FUNCTION @schema@._home_is_here() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM @schema@.home h
                   WHERE h.table_oid = h.tableoid AND h.xact = h.xmin
                     AND h.database_oid = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database()));
END
$$;
