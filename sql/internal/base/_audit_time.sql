-- RFC 3339 in UTC, whatever the session's time zone. NULL for NULL and for infinities.
CREATE OR REPLACE FUNCTION @schema@._audit_time(at timestamptz) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
$$;
