-- Gives the setting `counted` its values in a new session, or after RESET ALL. See _count_events.
CREATE OR REPLACE FUNCTION @schema@._restore_count() RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    -- Only a session that has never had the setting finds NULL.
    counted text := CASE WHEN current_setting('@schema@.counted', true) = ''
                              AND txid_current_if_assigned() IS NOT NULL THEN @schema@._recount_events() END;
    of_session text := set_config('@schema@.counted', '0', false);
BEGIN
    RETURN set_config('@schema@.counted', coalesce(counted, of_session), true);
END
$$;
