-- Raises invalid_parameter_value with a message that starts with the argument's name.
CREATE OR REPLACE FUNCTION @schema@._reject(argument text, problem text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'outbox: % %', argument, problem USING ERRCODE = 'invalid_parameter_value';
END
$$;
