-- Records a JSON event in the caller's transaction and returns its event_id.
CREATE OR REPLACE FUNCTION @schema@.emit(aggregate_type text, aggregate_id anycompatible, event_type text,
                                         payload text, headers jsonb DEFAULT NULL,
                                         idempotency_key text DEFAULT NULL) RETURNS uuid
-- Each form runs with the caller's rights, because casting the id to text can run the caller's code.
LANGUAGE plpgsql AS $$
BEGIN
    RETURN @schema@._append(aggregate_type, aggregate_id::pg_catalog.text, event_type, payload::pg_catalog.json,
                            NULL, NULL, headers, idempotency_key, NULL);
END
$$;

CREATE OR REPLACE FUNCTION @schema@.emit(aggregate_type text, aggregate_id anycompatible, event_type text,
                                         payload json, headers jsonb DEFAULT NULL,
                                         idempotency_key text DEFAULT NULL) RETURNS uuid
LANGUAGE plpgsql AS $$
BEGIN
    RETURN @schema@._append(aggregate_type, aggregate_id::pg_catalog.text, event_type, payload,
                            NULL, NULL, headers, idempotency_key, NULL);
END
$$;

CREATE OR REPLACE FUNCTION @schema@.emit(aggregate_type text, aggregate_id anycompatible, event_type text,
                                         payload jsonb, headers jsonb DEFAULT NULL,
                                         idempotency_key text DEFAULT NULL) RETURNS uuid
LANGUAGE plpgsql AS $$
BEGIN
    RETURN @schema@._append(aggregate_type, aggregate_id::pg_catalog.text, event_type, payload::pg_catalog.json,
                            NULL, NULL, headers, idempotency_key, NULL);
END
$$;

-- For drivers that type every string as varchar, as JDBC does.
CREATE OR REPLACE FUNCTION @schema@.emit(aggregate_type text, aggregate_id anycompatible, event_type text,
                                         payload text, headers text, idempotency_key text DEFAULT NULL) RETURNS uuid
LANGUAGE plpgsql AS $$
BEGIN
    RETURN @schema@._append(aggregate_type, aggregate_id::pg_catalog.text, event_type, payload::pg_catalog.json,
                            NULL, NULL, headers::pg_catalog.jsonb, idempotency_key, NULL);
END
$$;
