-- Whether an event lies beyond a replay's `floors` in some stream.
CREATE OR REPLACE FUNCTION @schema@._replay_reaches(event bigint, floors bigint[]) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM @schema@._receipts r
                   WHERE r.event = _replay_reaches.event AND NOT r.lost AND r.stream_seq > floors[r.stream])
$$;
