-- The role that the session acts as, which current_user hides inside a SECURITY DEFINER function.
CREATE OR REPLACE FUNCTION @schema@._caller() RETURNS name
LANGUAGE sql STABLE AS $$
    SELECT coalesce(nullif(current_setting('role'), 'none')::name, session_user)
$$;
