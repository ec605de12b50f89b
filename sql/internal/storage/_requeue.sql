-- Queues a new generation of settled events, given by their internal ids, and returns how many.
-- Events that are queued already, or were skipped without a marker, are left out.
-- With `through`, each is followed by all later events of its aggregate (see _settle).
CREATE OR REPLACE FUNCTION @schema@._requeue(events bigint[], through boolean) RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    queued bigint;
BEGIN
    PERFORM pg_current_xact_id(), @schema@._keep_in_step();
    WITH added AS (
        INSERT INTO @schema@.resend (pos, event, ref, seq, generation, lane, through, epoch)
        SELECT nextval('@schema@.position'), e.id, e.ref, e.seq, coalesce(r.generation, 0) + 1,
               @schema@._lane_of(e.ref), _requeue.through, r.epoch
        FROM (SELECT DISTINCT unnest(events)) wanted (id),
        LATERAL (SELECT x.id, x.ref, x.seq FROM @schema@.event x
                 WHERE x.id = wanted.id AND (x.skipped_at IS NULL OR x.marker IS NOT NULL)
                 -- Against pruning, which locks the rows that it deletes.
                 FOR KEY SHARE) e,
        LATERAL (SELECT max(x.generation) AS generation, min(x.epoch) AS epoch
                 FROM @schema@._receipts x WHERE x.event = e.id) r
        -- Judged in this snapshot too: a row that is being marked has a receipt that we cannot see.
        WHERE (SELECT true FROM @schema@._queued q WHERE q.ref = e.ref AND q.seq = e.seq) IS NULL
        ON CONFLICT DO NOTHING
        RETURNING ref, lane
    ), isolating AS (
        -- A lane's scan finds only first deliveries, and must not send those ahead of a resend.
        INSERT INTO @schema@.isolated AS a (ref, lane, retry_at, unsent_from)
        SELECT n.ref, n.lane, now(), @schema@._unsent_from(n.ref) FROM (SELECT DISTINCT * FROM added) n ORDER BY 1
        ON CONFLICT (ref) DO UPDATE SET retry_at = coalesce(a.retry_at, excluded.retry_at)
    )
    SELECT count(*) INTO queued FROM added;
    RETURN queued;
END
$$;
