-- Resends the first event that a consumer has missed, and all that followed it in that stream, so that each
-- aggregate ends on its newest event. The result is that of replay.
CREATE OR REPLACE FUNCTION @schema@.replay_missed(consumer text, dry_run boolean DEFAULT false) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan
-- hold would warn that some of these events may have been pruned, but the consumer has held them.
SET client_min_messages = error AS $$
DECLARE
    job @schema@.replay_job;
    selected record;
BEGIN
    PERFORM @schema@._check_name('consumer', consumer);
    IF dry_run IS NULL THEN
        PERFORM @schema@._reject('dry_run', 'must be true or false');
    ELSIF NOT EXISTS (SELECT FROM @schema@.consumer_hold c WHERE c.name = consumer) THEN
        PERFORM @schema@._reject('consumer', 'must be one that `outboxd status` lists');
    END IF;
    job.floors := ARRAY(SELECT (SELECT c.cleared_seq FROM @schema@.consumer_hold c
                                WHERE c.stream = n AND c.name = consumer AND c.missed)
                        FROM generate_series(1, (SELECT max(s.id) FROM @schema@.stream s)) n);

    -- After the clock has stepped back, receipts lie in the future.
    job.created_at := greatest(clock_timestamp(), (
        SELECT max(r.sent_at) FROM unnest(job.floors) WITH ORDINALITY f (stream_seq, stream)
        CROSS JOIN @schema@._receipts_between(f.stream::smallint, f.stream_seq + 1, @highest@) r));

    SELECT count(*) AS events, count(DISTINCT e.ref) AS aggregates, min(e.created_at) AS oldest,
           max(e.created_at) AS newest, min(e.id) AS first, max(e.id) AS last
    INTO selected FROM @schema@.event e
    WHERE @schema@._replay_selects(e, NULL, NULL, NULL, NULL)
      AND e.id IN (SELECT r.event FROM unnest(job.floors) WITH ORDINALITY f (stream_seq, stream)
                   CROSS JOIN @schema@._receipts_between(f.stream::smallint, f.stream_seq + 1, @highest@) r
                   WHERE r.sent_at <= job.created_at);
    SELECT selected.first - 1, selected.last, selected.events INTO job.passed, job.last, job.events;
    RETURN @schema@._replay_add(job, selected.aggregates, selected.oldest, selected.newest, dry_run,
                                jsonb_build_object('consumer', consumer));
END
$$;
