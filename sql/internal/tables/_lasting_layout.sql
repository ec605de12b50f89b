-- The body of _planned_layout. VOLATILE, so that at READ COMMITTED it sees the newest catalogs.
CREATE OR REPLACE FUNCTION @schema@._lasting_layout(sample anyelement, member regclass) RETURNS @schema@.trigger_layout
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    arguments text[] := @schema@._trigger_arguments(member);
BEGIN
    -- A change that was rolled back leaves an xmax too. currtid2 tells it from one that made a newer version.
    IF arguments IS NULL OR current_setting('transaction_isolation') <> 'read committed' AND EXISTS (
        SELECT FROM @schema@._table_ancestors(member) above LEFT JOIN pg_class c ON c.oid = above
        WHERE c.oid IS NULL OR NOT c.xmax = 0 AND currtid2('pg_catalog.pg_class', c.ctid) <> c.ctid
           OR EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = above AND NOT a.xmax = 0
                                                   AND currtid2('pg_catalog.pg_attribute', a.ctid) <> a.ctid)
           OR @schema@._key_index(above) IS NULL AND above = member
           OR EXISTS (SELECT FROM pg_index i WHERE i.indexrelid = @schema@._key_index(above) AND NOT i.xmax = 0)
           OR EXISTS (SELECT FROM pg_trigger g WHERE g.tgrelid = above AND g.tgname = '@schema@_track' AND NOT g.xmax = 0))
    THEN
        RETURN NULL;
    END IF;
    RETURN @schema@._trigger_layout(sample, member, arguments);
END
$$;
