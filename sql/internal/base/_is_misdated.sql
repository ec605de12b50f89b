-- Whether a stored time is so far ahead that a wrong clock must have given it. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._is_misdated(at timestamptz) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT at > now() + interval '24 hours'
$$;
