-- One entry of _explain. `subject` and `missed_by` are for service/nats/whereabouts.c, which takes them out.
CREATE OR REPLACE FUNCTION @schema@._explain_event(event bigint) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    e @schema@.event := (SELECT x FROM @schema@.event x WHERE x.id = event);
    queued boolean := EXISTS (SELECT FROM @schema@._queued q WHERE q.ref = e.ref AND q.seq = e.seq);
    replay text := @schema@._command(format('replay --aggregate-type=%s --aggregate-id=%s',
                                            @schema@._shell_word(e.aggregate_type), @schema@._shell_word(e.aggregate_id)));
    seen record;
    target @schema@.stream;
    head @schema@.event;
    cause text;
    reason text;
    commands text[] := '{}';
BEGIN
    SELECT v.state, v.sent_at, v.stream, v.stream_seq INTO seen FROM @schema@.events v WHERE v.event_id = e.event_id;
    target := coalesce((SELECT s FROM @schema@.stream s WHERE s.name = seen.stream), @schema@._stream_of(e.aggregate_type));
    IF queued THEN
        head := (SELECT x FROM @schema@.event x WHERE x.id = @schema@._first_queued(e.ref));
        SELECT * INTO cause, reason, commands FROM @schema@._explain_wait(head);
        IF head.id <> e.id THEN
            reason := format('it waits behind #%s: %s', head.seq, reason);
        END IF;
        IF seen.sent_at IS NOT NULL THEN
            reason := 'it is to be sent again; ' || reason;
        END IF;
    ELSIF e.skipped_at IS NOT NULL THEN
        cause := 'skipped';
        reason := 'an operator gave it up, and ' || CASE WHEN e.marker IS NULL THEN 'nothing was sent under its number'
                                                         ELSE 'a marker was sent in its place' END;
    ELSIF seen.sent_at IS NULL THEN
        cause := 'lost';
        reason := 'the stream lost it, and it was not sent again';
        commands := ARRAY[replay];
    -- Receipts stay until the loss is mended.
    ELSIF target.state <> 'ok' AND seen.stream_seq >= target.lost_from THEN
        cause := 'lost';
        reason := format('stream %s lost it, and is %s', target.name, target.state);
        commands := ARRAY[@schema@._command(CASE target.state WHEN 'halted' THEN 'verify --repair' ELSE 'status' END)];
    ELSIF e.redacted_at IS NOT NULL THEN
        cause := 'redacted';
        reason := 'its content was erased';
    END IF;

    RETURN jsonb_build_object(
        'event_id', e.event_id, 'aggregate_seq', e.seq, 'event_type', e.event_type,
        'created_at', @schema@._audit_time(e.created_at), 'state', CASE cause WHEN 'lost' THEN cause ELSE seen.state END,
        'cause', cause, 'reason', reason, 'commands', commands, 'replay', replay,
        'waits_behind', CASE WHEN head.id <> e.id THEN jsonb_build_object('event_id', head.event_id, 'aggregate_seq', head.seq) END,
        'stream', target.name, 'stream_seq', seen.stream_seq,
        'sent_at', @schema@._audit_time(seen.sent_at), 'subject', @schema@._subject_of(e),
        'missed_by', (SELECT jsonb_object_agg(h.name, @schema@._command('replay --consumer=' || @schema@._shell_word(h.name)))
                      FROM @schema@.consumer_hold h
                      WHERE h.stream = target.id AND h.missed AND seen.stream_seq > h.cleared_seq
                        AND seen.stream_seq <= h.gone_seq));
END
$$;
