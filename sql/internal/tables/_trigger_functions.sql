-- The trigger functions of a tracked or an adopted table, for GRANT and REVOKE. No level includes them.
CREATE OR REPLACE FUNCTION @schema@._trigger_functions(adopted boolean) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN adopted THEN ARRAY['@schema@._capture_adopted()']
                ELSE ARRAY['@schema@._capture_change()', '@schema@._capture_statement()', '@schema@._refuse_truncate()'] END
$$;
