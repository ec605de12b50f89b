-- Why this database may be a copy of the outbox, or NULL.
CREATE OR REPLACE FUNCTION outbox.home_doubt() RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF outbox.home_is_here() THEN
        RETURN (SELECT s.doubt FROM outbox.standing s);
    END IF;
    RETURN CASE WHEN EXISTS (SELECT FROM outbox.home) AND NOT outbox.home_is_template()
                THEN 'it was made from a dump, from a template or by replication' END;
END
$$;
