-- Raises unless the table's key names one row at every moment, in a form that can be made canonical, and `choice`
-- lets it be published.
CREATE OR REPLACE FUNCTION @schema@._check_key(rel regclass, choice jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    problem text := @schema@._key_problem(rel, choice);
BEGIN
    IF problem IS NOT NULL THEN
        PERFORM @schema@._reject('table ' || rel, problem);
    END IF;
END
$$;
