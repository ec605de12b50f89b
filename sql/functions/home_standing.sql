-- Whether this database may publish:
--   home        yes
--   unchecked   once a publisher has made the home check, which each start of the server calls for
--   doubt       once an operator has called outbox.confirm
CREATE OR REPLACE FUNCTION outbox.home_standing() RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF outbox.home_doubt() IS NOT NULL THEN
        RETURN 'doubt';
    -- A standby cannot read unlogged tables.
    ELSIF pg_is_in_recovery() OR NOT outbox.home_is_here() THEN
        RETURN 'unchecked';
    END IF;
    RETURN coalesce((SELECT 'home' FROM outbox.standing s, outbox.boot_id b WHERE s.checked_boot = b.id), 'unchecked');
END
$$;
