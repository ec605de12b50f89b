-- Ties the outbox to the NATS system that its running publishers reach, and to no other. Returns the address.
-- What the streams lack there is then a loss like any other.
CREATE OR REPLACE FUNCTION outbox.confirm_nats() RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    newest outbox.publisher;
    other outbox.publisher;
BEGIN
    LOCK TABLE outbox.nats_site IN SHARE ROW EXCLUSIVE MODE;
    SELECT * INTO newest FROM outbox.publisher p WHERE p.expires_at > now() AND p.notes->>'address' IS NOT NULL
    ORDER BY p.notes->'stray' DESC, p.joined_at DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'outbox: no publisher is connected to NATS. Start one with the address of the new system first'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    SELECT * INTO other FROM outbox.publisher p
    WHERE p.expires_at > now() AND p.notes->'stray' <> newest.notes->'stray' LIMIT 1;
    IF FOUND THEN
        RAISE EXCEPTION 'outbox: publisher % does not share the NATS system at %. Stop it first',
            other.name, newest.notes->>'address' USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;

    DELETE FROM outbox.nats_site;
    -- The other publishers follow once they recognise the streams.
    PERFORM outbox.record_site(newest.id, newest.notes->>'login', newest.notes->>'address', newest.notes->>'server',
                               false);
    IF newest.notes->'stray' = 'true' THEN
        -- A stream of the same name is another stream there, even if it is older than our last look.
        UPDATE outbox.stream_seen SET seen_at = 'epoch';
    END IF;
    PERFORM outbox.note('confirm_nats', NULL, jsonb_build_object('address', newest.notes->>'address'));
    PERFORM outbox.revise();
    RETURN newest.notes->>'address';
END
$$;
