-- Whether the receipts alone show that `kept` later messages of the same aggregate took this one's
-- subject. It looks a short way ahead; verify asks the stream about the holes that remain.
CREATE OR REPLACE FUNCTION @schema@._verify_superseded(r @schema@.receipt, ref bigint, seq bigint, aggregate_type text,
                                                       event_type text, kept bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM (SELECT x.id, x.event_type FROM @schema@.event x
                     WHERE x.ref = _verify_superseded.ref AND x.seq >= _verify_superseded.seq
                     ORDER BY x.seq LIMIT kept + 64) e,
        LATERAL (SELECT FROM @schema@.receipt x
                 WHERE x.event = e.id AND x.lost IS NOT TRUE AND x.stream = r.stream AND x.stream_seq >= r.stream_seq
                   AND (x.event, x.generation) > (r.event, r.generation) OFFSET 0) later
        WHERE e.event_type = _verify_superseded.event_type OR (SELECT strpos(coalesce(
            (SELECT t.subject FROM @schema@.routing t
             WHERE t.aggregate_type = _verify_superseded.aggregate_type COLLATE "default"),
            @schema@._get_setting('subject')), '{event_type}') = 0)
        OFFSET kept - 1);
END
$$;
