-- Called by each heartbeat, before it touches a lease. If the server's clock has stepped back, it moves
-- back the times that something waits for, or from which something counts.
CREATE OR REPLACE FUNCTION outbox.follow_clock() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last outbox.clock := (SELECT c FROM outbox.clock c);
    moment timestamptz := clock_timestamp();
    first_after timestamptz;
BEGIN
    IF moment BETWEEN last.seen_at AND last.seen_at + interval '1 second' THEN
        RETURN;
    END IF;
    -- After a crash or failover the table is empty, and the new clock may be behind by any amount.
    INSERT INTO outbox.clock (seen_at, position, swept_at)
    SELECT 'infinity', outbox.relay_peek(), 'infinity' WHERE last.seen_at IS NULL ON CONFLICT DO NOTHING;
    SELECT * INTO last FROM outbox.clock FOR UPDATE;
    moment := clock_timestamp();

    IF moment < last.seen_at AND isfinite(last.seen_at) THEN
        UPDATE outbox.publisher p SET expires_at = p.expires_at - (last.seen_at - moment);
        -- A hold, or the tracking of a table, covers the events that came after it, whatever their times.
        first_after := least(moment, (SELECT min(n.created_at) FROM (
            SELECT e.created_at FROM outbox.event e WHERE e.id > last.position ORDER BY e.id LIMIT 100000) n));
        UPDATE outbox.named_hold SET since = first_after WHERE name = ANY (ARRAY(
            SELECT h.name FROM outbox.named_hold h
            WHERE h.since > first_after AND h.since <= last.seen_at + interval '2 seconds' FOR UPDATE SKIP LOCKED));
        UPDATE outbox.tracked SET since = first_after WHERE aggregate_type = ANY (ARRAY(
            SELECT t.aggregate_type FROM outbox.tracked t WHERE t.since > first_after FOR UPDATE SKIP LOCKED));
    END IF;
    -- Also every so often, for what a transaction that was open during the step has written since.
    IF moment < last.seen_at OR moment > last.swept_at + interval '30 seconds' THEN
        -- No pause before a retry is nearly this long.
        UPDATE outbox.aside SET retry_at = moment WHERE ref = ANY (ARRAY(
            SELECT a.ref FROM outbox.aside a WHERE a.retry_at > moment + interval '10 seconds' FOR UPDATE SKIP LOCKED));
        UPDATE outbox.replay_job SET stepped_at = moment WHERE id = ANY (ARRAY(
            SELECT j.id FROM outbox.replay_job j WHERE j.stepped_at > moment FOR UPDATE SKIP LOCKED));
        last.swept_at := moment;
    END IF;
    UPDATE outbox.clock SET seen_at = moment, position = outbox.relay_peek(), swept_at = last.swept_at;
END
$$;
