-- Whether an event has a receipt above the sequence that `floors`, indexed by stream id, gives for its stream.
CREATE OR REPLACE FUNCTION @schema@._replay_reaches(event bigint, floors bigint[]) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM @schema@._receipts r
                   WHERE r.event = _replay_reaches.event AND NOT r.lost AND r.stream_seq > floors[r.stream])
$$;
