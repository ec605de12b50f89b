-- Whether a resend of an event in a replay's selection waits in a parked aggregate.
CREATE OR REPLACE FUNCTION @schema@._replay_parked(job @schema@.replay_job) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM (
            -- Resends go first, so an aggregate whose next delivery is none has none, however long its queue.
            SELECT a.ref FROM @schema@._isolated a
            WHERE a.parked AND a.ref = coalesce(job.ref, a.ref)
              AND (SELECT q.generation > 0 FROM @schema@._next_queued(a.ref, 0, 1) q)
            OFFSET 0) parked,
        LATERAL (SELECT FROM @schema@._resends q
                 WHERE q.ref = parked.ref
                   AND CASE WHEN job.ref IS NULL THEN q.event ELSE q.seq END <= job.passed
                   AND (SELECT @schema@._replay_selects(e, job.aggregate_type, job.event_type, job.since, job.until)
                        FROM @schema@.event e WHERE e.id = q.event)
                   AND (job.floors IS NULL OR @schema@._replay_reaches(q.event, job.floors))
                 LIMIT 1) resend)
$$;
