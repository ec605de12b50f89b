-- The next stretch of a replay's walk, in order: each event with its key in the walk, and whether
-- it passes the filters. Both orders follow the numbers within an aggregate. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._replay_batch(job @schema@.replay_job)
RETURNS TABLE (key bigint, id bigint, ref bigint, seq bigint, aggregate_type text, selected boolean)
LANGUAGE sql STABLE AS $$
    (SELECT e.id, e.id, e.ref, e.seq, e.aggregate_type,
            @schema@._replay_selects(e, job.aggregate_type, job.event_type, job.since, job.until)
            AND (job.floors IS NULL OR @schema@._replay_reaches(e.id, job.floors))
     FROM @schema@.event e WHERE job.ref IS NULL AND e.id > job.passed AND e.id <= job.last ORDER BY e.id LIMIT 4000)
    UNION ALL
    (SELECT e.seq, e.id, e.ref, e.seq, e.aggregate_type,
            @schema@._replay_selects(e, job.aggregate_type, job.event_type, job.since, job.until)
     FROM @schema@.event e WHERE e.ref = job.ref AND e.seq > job.passed AND e.seq <= job.last ORDER BY e.seq LIMIT 4000)
$$;
