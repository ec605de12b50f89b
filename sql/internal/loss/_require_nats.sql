-- Raises unless this address or server is of the outbox's NATS system, with any login, or the outbox is tied to none.
-- For a command that found none of the outbox's events there, and would take them for lost.
CREATE OR REPLACE FUNCTION @schema@._require_nats(address text, server text) RETURNS void
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home text := (SELECT s.address FROM @schema@.nats_site s WHERE NOT s.refuted ORDER BY s.seen_at DESC LIMIT 1);
BEGIN
    IF home IS NOT NULL AND (
        SELECT bool_or(NOT s.refuted) AND NOT bool_or(s.refuted AND s.server = _require_nats.server)
        FROM @schema@.nats_site s WHERE s.address = _require_nats.address OR s.server = _require_nats.server) IS NOT TRUE
    THEN
        RAISE EXCEPTION 'outbox: NATS at % may be the wrong system: it has none of the events, and publishers use %',
                        address, home
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Give the publishers'' --nats-url. If the outbox has moved, run `outboxd confirm nats` first.';
    END IF;
END
$$;
