-- What accept answers for a message, given the consumer's position in its aggregate and the message's headers.
CREATE OR REPLACE FUNCTION @schema@._judge_message(message @schema@.acceptance, reached @schema@.acceptance, flat jsonb)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    predecessor text[] := CASE WHEN message.epoch > reached.epoch
                               THEN regexp_match(flat ->> 'ce-predecessor', '^([0-9]{1,9}):(.*)$') END;
BEGIN
    RETURN CASE
        -- An event whose acknowledgement was lost with the old epoch is sent again in the new one.
        WHEN message.event_id = reached.event_id AND message.seq = reached.seq THEN 'duplicate'
        WHEN message.epoch < reached.epoch THEN
            CASE WHEN reached.former IS NULL OR message.seq <= (reached.former ->> message.epoch::text)::bigint
                 THEN 'duplicate' ELSE 'superseded' END
        WHEN message.epoch = reached.epoch AND message.seq <= reached.seq THEN
            CASE WHEN message.seq = reached.seq AND message.event_id <> reached.event_id
                 THEN 'superseded' ELSE 'duplicate' END
        -- A new epoch may use numbers again, but cannot leave any out.
        WHEN message.seq > reached.seq + 1 THEN 'gap'
        -- Nor can it be entered in the middle, although the old epoch has used the numbers before.
        WHEN predecessor[1]::integer > reached.epoch AND predecessor[2] IS DISTINCT FROM reached.event_id::text THEN 'gap'
        ELSE 'apply' END;
END
$$;
