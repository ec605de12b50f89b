-- Changes how aggregates are isolated. Each kind is one of:
--   1 busy      read it by itself from now on
--   2 wait      try again later, with capped and jittered backoff, once its stream is ready
--   3 park      the broker rejected the delivery at this position
--   4 release   return it to the lane's scan, if nothing of it is queued
-- A wait has a cause, which relay.h describes.
-- False, with nothing changed, unless the publisher still owns every given lane under its token.
CREATE OR REPLACE FUNCTION @schema@._isolate(publisher uuid, lanes smallint[], tokens bigint[], refs bigint[],
                                             kinds smallint[], positions bigint[], seqs bigint[],
                                             streams smallint[], causes smallint[], reasons text[])
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    ignored text := set_config('synchronous_commit', 'off', true);
    releasable bigint[];
BEGIN
    IF cardinality(lanes) <> (
        SELECT count(*) FROM (
            SELECT FROM @schema@.lane l
            WHERE l.holder = publisher AND l.token = tokens[array_position(lanes, l.lane)] FOR SHARE) owned)
    THEN
        RETURN false;
    END IF;

    INSERT INTO @schema@.isolated AS a (ref, lane, retry_at, seq, since, stream, cause, reason, unsent_from)
    SELECT c.ref, @schema@._lane_of(c.ref), now(), c.seq, now(), c.stream, c.cause, nullif(c.reason, ''),
           @schema@._unsent_from(c.ref)
    FROM unnest(refs, kinds, seqs, streams, causes, reasons) c (ref, kind, seq, stream, cause, reason)
    WHERE c.kind <> 4 ORDER BY c.ref
    ON CONFLICT (ref) DO UPDATE SET
        seq = excluded.seq, stream = excluded.stream, reason = excluded.reason,
        cause = excluded.cause
                + CASE WHEN a.seq = excluded.seq AND a.cause > 255 AND excluded.cause > 255 THEN 16384 ELSE 0 END,
        since = CASE WHEN a.seq = excluded.seq THEN a.since ELSE now() END,
        attempts = CASE WHEN a.seq = excluded.seq THEN least(a.attempts + 1, 1000000) ELSE 0 END,
        retry_at = now() + CASE WHEN a.seq = excluded.seq AND excluded.stream <> 0
            THEN interval '50 ms' * 2 ^ least(a.attempts, 6) * (1 + random() / 2) ELSE '0' END;

    -- Park only if the delivery is still at that position: a skip may have replaced it before the rows were locked.
    UPDATE @schema@.isolated SET retry_at = NULL, stream = 0 WHERE ref = ANY (ARRAY(
        SELECT c.ref FROM unnest(refs, kinds, positions, seqs) c (ref, kind, pos, seq)
        WHERE c.kind = 3 AND c.pos = (SELECT q.pos FROM @schema@._queued q WHERE q.ref = c.ref AND q.seq = c.seq)));

    -- Lock first and look afterwards, so that a concurrent requeue keeps its row.
    releasable := ARRAY(
        SELECT a.ref FROM @schema@.isolated a
        WHERE a.ref = ANY (ARRAY(SELECT c.ref FROM unnest(refs, kinds) c (ref, kind) WHERE c.kind = 4))
        FOR UPDATE SKIP LOCKED);
    DELETE FROM @schema@.isolated a
    WHERE a.ref = ANY (releasable) AND (SELECT true FROM @schema@._next_queued(a.ref, 0, 1)) IS NULL;
    RETURN true;
END
$$;
