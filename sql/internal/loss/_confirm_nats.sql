-- Ties the outbox to the NATS system that its running publishers reach, and to no other. Returns the address.
-- What the streams lack there is then a loss like any other.
CREATE OR REPLACE FUNCTION @schema@._confirm_nats() RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    newest @schema@.publisher;
    other @schema@.publisher;
BEGIN
    LOCK TABLE @schema@.nats_site IN SHARE ROW EXCLUSIVE MODE;
    SELECT * INTO newest FROM @schema@.publisher p WHERE p.expires_at > now() AND p.notes->>'address' IS NOT NULL
    ORDER BY p.notes->'stray' DESC, p.joined_at DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'outbox: no publisher is connected to NATS. Start one with the address of the new system first'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    SELECT * INTO other FROM @schema@.publisher p
    WHERE p.expires_at > now() AND p.notes->'stray' <> newest.notes->'stray' LIMIT 1;
    IF FOUND THEN
        RAISE EXCEPTION 'outbox: publisher % does not share the NATS system at %. Stop it first',
            other.name, newest.notes->>'address' USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;

    DELETE FROM @schema@.nats_site;
    -- The other publishers follow once they recognise the streams.
    PERFORM @schema@._record_site(newest.id, newest.notes->>'login', newest.notes->>'address', newest.notes->>'server',
                                  false);
    IF newest.notes->'stray' = 'true' THEN
        -- A stream of the same name is another stream there, even if it is older than our last look.
        UPDATE @schema@.stream_seen SET seen_at = 'epoch';
    END IF;
    PERFORM @schema@._write_journal('confirm_nats', NULL, jsonb_build_object('address', newest.notes->>'address'));
    PERFORM @schema@._raise_revision();
    RETURN newest.notes->>'address';
END
$$;
