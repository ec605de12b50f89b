-- Locks a consumer's position in the message's aggregate until the transaction ends, and returns it.
-- An aggregate that is new to the consumer stands at epoch 0, number 0.
CREATE OR REPLACE FUNCTION @schema@._lock_acceptance(message @schema@.acceptance) RETURNS @schema@.acceptance
LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    locked @schema@.acceptance;
BEGIN
    PERFORM @schema@._claim_consumer(message.consumer);
    LOOP
        SELECT * INTO locked FROM @schema@.acceptance a
        WHERE (a.consumer, a.source, a.aggregate_type, a.aggregate_id)
            = (message.consumer, message.source, message.aggregate_type, message.aggregate_id)
        FOR NO KEY UPDATE;
        IF FOUND THEN
            RETURN locked;
        END IF;
        INSERT INTO @schema@.acceptance (consumer, source, aggregate_type, aggregate_id)
        VALUES (message.consumer, message.source, message.aggregate_type, message.aggregate_id) ON CONFLICT DO NOTHING;
    END LOOP;
END
$$;
