-- Called by each heartbeat, before it touches a lease. If the server's clock has stepped back, it moves
-- back the times that something waits for, or from which something counts.
CREATE OR REPLACE FUNCTION @schema@._follow_clock() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last @schema@.clock := (SELECT c FROM @schema@.clock c);
    moment timestamptz := clock_timestamp();
    first_after timestamptz;
BEGIN
    IF moment BETWEEN last.seen_at AND last.seen_at + interval '1 second' THEN
        RETURN;
    END IF;
    -- After a crash or failover the table is empty, and the new clock may be behind by any amount.
    INSERT INTO @schema@.clock (seen_at, position, swept_at)
    SELECT 'infinity', @schema@._last_position(), 'infinity' WHERE last.seen_at IS NULL ON CONFLICT DO NOTHING;
    SELECT * INTO last FROM @schema@.clock FOR UPDATE;
    moment := clock_timestamp();

    IF moment < last.seen_at AND isfinite(last.seen_at) THEN
        UPDATE @schema@.publisher p SET expires_at = p.expires_at - (last.seen_at - moment);
        -- A hold, or the tracking of a table, covers the events that came after it, whatever their times.
        first_after := least(moment, (SELECT min(n.created_at) FROM (
            SELECT e.created_at FROM @schema@.event e WHERE e.id > last.position ORDER BY e.id LIMIT 100000) n));
        UPDATE @schema@.named_hold SET since = first_after WHERE name = ANY (ARRAY(
            SELECT h.name FROM @schema@.named_hold h
            WHERE h.since > first_after AND h.since <= last.seen_at + interval '2 seconds' FOR UPDATE SKIP LOCKED));
        UPDATE @schema@.tracked SET since = first_after WHERE aggregate_type = ANY (ARRAY(
            SELECT t.aggregate_type FROM @schema@.tracked t WHERE t.since > first_after FOR UPDATE SKIP LOCKED));
    END IF;
    -- Also every so often, for what a transaction that was open during the step has written since.
    IF moment < last.seen_at OR moment > last.swept_at + interval '30 seconds' THEN
        PERFORM @schema@._bring_retries_forward(moment);
        UPDATE @schema@.replay_job SET stepped_at = moment WHERE id = ANY (ARRAY(
            SELECT j.id FROM @schema@.replay_job j WHERE j.stepped_at > moment FOR UPDATE SKIP LOCKED));
        last.swept_at := moment;
    END IF;
    UPDATE @schema@.clock SET seen_at = moment, position = @schema@._last_position(), swept_at = last.swept_at;
END
$$;
