-- The age of a moment, to the millisecond and never below 0. NULL for NULL.
CREATE OR REPLACE FUNCTION @schema@._seconds_since(moment timestamptz) RETURNS numeric
LANGUAGE sql STABLE STRICT AS $$
    SELECT round(greatest(extract(epoch FROM statement_timestamp() - moment), 0), 3)
$$;
