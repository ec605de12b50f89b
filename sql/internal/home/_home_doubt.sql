-- Why this database may be a copy of the outbox, or NULL.
CREATE OR REPLACE FUNCTION @schema@._home_doubt() RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF @schema@._home_is_here() THEN
        RETURN (SELECT s.doubt FROM @schema@.standing s);
    END IF;
    RETURN CASE WHEN EXISTS (SELECT FROM @schema@.home) AND NOT @schema@._home_is_template()
                THEN 'it was made from a dump, from a template or by replication' END;
END
$$;
