-- Records an event whose payload is not JSON, and returns its event_id.
CREATE OR REPLACE FUNCTION @schema@.emit_bytes(aggregate_type text, aggregate_id anycompatible, event_type text,
                                               payload bytea, content_type text DEFAULT 'application/octet-stream',
                                               headers jsonb DEFAULT NULL, idempotency_key text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN @schema@._append(aggregate_type, aggregate_id::pg_catalog.text, event_type, NULL, payload,
                            coalesce(content_type, 'application/octet-stream'), headers, idempotency_key, NULL);
END
$$;

-- For drivers that type every string as varchar, as JDBC does.
CREATE OR REPLACE FUNCTION @schema@.emit_bytes(aggregate_type text, aggregate_id anycompatible, event_type text,
                                               payload bytea, content_type text, headers text,
                                               idempotency_key text DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN @schema@._append(aggregate_type, aggregate_id::pg_catalog.text, event_type, NULL, payload,
                            coalesce(content_type, 'application/octet-stream'), headers::pg_catalog.jsonb,
                            idempotency_key, NULL);
END
$$;
