-- The highest sequence that a stream's max_msgs or max_bytes can have pushed out, given its state. A message
-- is pushed out only once those stored after it fill the limit; one that went earlier was purged or deleted.
-- Give 0 for a limit that drops nothing. The answer is remembered, since deleting messages or raising a limit
-- takes the evidence away.
CREATE OR REPLACE FUNCTION @schema@._verify_expired(stream smallint, first_seq bigint, last_seq bigint, messages bigint,
                                                    bytes bigint, max_msgs bigint, max_bytes bigint, batches boolean)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    -- What the server and our own headers add to an event, apart from its names: 450 bytes, and 100 more with
    -- all optional headers. Where the stream allows `batches`, theirs come on top.
    overhead constant integer := 570 + CASE WHEN batches THEN 60 ELSE 0 END + octet_length(@schema@._get_setting('source'));
    own_era integer := (SELECT s.era FROM @schema@.stream s WHERE s.id = stream);
    reached bigint := greatest(0, CASE WHEN max_msgs > 0 THEN last_seq - max_msgs END, (
        SELECT x.through FROM @schema@.expired x
        WHERE x.stream = _verify_expired.stream AND x.era = own_era AND x.through < first_seq));
    -- Stands for each message that is gone, and that the database does not know.
    usual numeric := coalesce(bytes / nullif(messages, 0), overhead);
    -- Sizes are estimates, so one message more is allowed for.
    room numeric := max_bytes - bytes - (last_seq - first_seq + 1 - messages + 1) * usual;
    above bigint := first_seq;
    gone record;
BEGIN
    IF max_bytes > 0 THEN
        <<pages>> LOOP
            FOR gone IN
                SELECT r.stream_seq, (
                    SELECT overhead + @schema@._message_size(coalesce(e.marker, e.payload), e.headers)
                           + 2 * octet_length(e.aggregate_type || e.aggregate_id || e.event_type)
                    FROM @schema@.event e WHERE e.id = r.event) AS size
                FROM @schema@._last_receipts(stream, reached + 1, above - 1, 256) r
            LOOP
                room := room - greatest(0, above - gone.stream_seq - 1) * usual - gone.size;
                above := gone.stream_seq;
                EXIT pages WHEN room < 0;
            END LOOP;
            EXIT WHEN NOT FOUND;
        END LOOP;
        reached := CASE WHEN room < 0 THEN least(above, first_seq - 1) ELSE reached END;
    END IF;
    reached := greatest(0, least(reached, first_seq - 1));
    INSERT INTO @schema@.expired AS x VALUES (_verify_expired.stream, own_era, reached)
    ON CONFLICT ON CONSTRAINT expired_pkey DO UPDATE SET era = excluded.era, through = excluded.through
    WHERE (x.era, x.through) <> (excluded.era, excluded.through);
    RETURN reached;
END
$$;
