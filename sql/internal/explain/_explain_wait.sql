-- Why an aggregate's next event has not gone yet. Of several causes, it gives the one that must be removed first.
CREATE OR REPLACE FUNCTION @schema@._explain_wait(head @schema@.event, OUT cause text, OUT reason text, OUT commands text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    target @schema@.stream := @schema@._stream_of(head.aggregate_type);
    skip text := format('skip %s --reason ''given up''', head.event_id);
    failure record;
    holder @schema@.publisher;
    any_publisher boolean;
BEGIN
    SELECT a.parked, a.reason INTO failure FROM @schema@._isolated a WHERE a.ref = head.ref AND a.seq = head.seq;
    -- A standby cannot read unlogged tables, and has no publishers.
    IF NOT pg_is_in_recovery() THEN
        SELECT p.* INTO holder FROM @schema@.publisher p JOIN @schema@.lane l ON l.holder = p.id
        WHERE l.lane = @schema@._lane_of(head.ref) AND p.expires_at > statement_timestamp();
        any_publisher := EXISTS (SELECT FROM @schema@.publisher p WHERE p.expires_at > statement_timestamp());
    END IF;

    SELECT c.cause, c.reason, ARRAY(SELECT @schema@._command(w) FROM unnest(c.words) w) INTO cause, reason, commands
    FROM (VALUES
        (1, @schema@._home_standing() = 'doubt', 'doubt',
         'nothing is sent, because this database may be a copy of the outbox: ' || @schema@._home_doubt(),
         ARRAY['confirm moved', 'confirm copy --set stream=NAME']),
        (2, target.state = 'halted', 'halted', format('stream %s lost data, and is halted', target.name),
         ARRAY['verify', 'verify --repair']),
        (3, failure.parked, 'parked', 'parked, because the broker refused it: ' || coalesce(failure.reason, 'no reason was given'),
         ARRAY['retry ' || head.event_id, skip]),
        (4, any_publisher IS NOT TRUE, 'no_publisher', 'no publisher is running', ARRAY['run']),
        (5, holder.id IS NULL, 'no_lane_owner',
         format('publishers are running, but none has taken lane %s yet', @schema@._lane_of(head.ref)), ARRAY['doctor']),
        (6, NOT holder.ready, 'publisher_not_ready',
         format('publisher %s cannot send: %s', holder.name,
                coalesce(holder.notes ->> 'problem', target.last_error, 'it has no connection to NATS')), ARRAY['doctor']),
        (7, failure.reason IS NOT NULL, 'retrying', 'being retried, after: ' || failure.reason, ARRAY['doctor', skip]),
        (8, target.last_error IS NOT NULL, 'stream_failing', format('stream %s is failing: %s', target.name, target.last_error),
         ARRAY['doctor']),
        (9, target.state = 'mending', 'mending', format('stream %s lost data, which is being sent again first', target.name),
         ARRAY['status']),
        (10, true, 'in_line', format('in line for publisher %s, with no fault known', holder.name), ARRAY['status'])
    ) c (rank, applies, cause, reason, words)
    WHERE c.applies ORDER BY c.rank LIMIT 1;
END
$$;
