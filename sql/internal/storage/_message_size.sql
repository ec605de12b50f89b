-- The size of a payload and headers, as max_event_bytes counts it.
CREATE OR REPLACE FUNCTION @schema@._message_size(payload bytea, headers jsonb) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(octet_length(payload), 0) + coalesce(@schema@._header_bytes(headers), 0)
$$;
