-- Whether this database may publish:
--   home        yes
--   unchecked   once a publisher has made the home check, which each start of the server calls for
--   doubt       once an operator has called outbox.confirm
CREATE OR REPLACE FUNCTION @schema@._home_standing() RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF @schema@._home_doubt() IS NOT NULL THEN
        RETURN 'doubt';
    -- A standby cannot read unlogged tables.
    ELSIF pg_is_in_recovery() OR NOT @schema@._home_is_here() THEN
        RETURN 'unchecked';
    END IF;
    RETURN coalesce((SELECT 'home' FROM @schema@.standing s, @schema@._boot_id b WHERE s.checked_boot = b.id), 'unchecked');
END
$$;
