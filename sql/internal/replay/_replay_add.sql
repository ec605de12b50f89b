-- Returns the result of replay for a job whose events were created from `oldest` to `newest`. Unless it is a dry run
-- or selects nothing, it first stores the job, holds its events, and records it with `detail`.
CREATE OR REPLACE FUNCTION @schema@._replay_add(job @schema@.replay_job, aggregates bigint, oldest timestamptz,
                                                newest timestamptz, dry_run boolean, detail jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    summary jsonb := jsonb_build_object(
        'events', job.events, 'aggregates', aggregates,
        'oldest_created_at', @schema@._audit_time(oldest), 'newest_created_at', @schema@._audit_time(newest));
BEGIN
    IF dry_run OR job.events = 0 THEN
        RETURN summary || jsonb_build_object('id', NULL, 'dry_run', dry_run);
    ELSIF (SELECT count(*) FROM @schema@.replay_job) >= 100 THEN
        RAISE EXCEPTION 'outbox: 100 replays are unfinished, which is the limit'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Wait for them, or cancel some.';
    END IF;
    INSERT INTO @schema@.replay_job AS j (created_at, aggregate_type, aggregate_id, event_type, since, until, ref, floors,
                                          passed, last, events)
    VALUES (job.created_at, job.aggregate_type, job.aggregate_id, job.event_type, job.since, job.until, job.ref,
            job.floors, job.passed, job.last, job.events)
    RETURNING j.id INTO job.id;
    PERFORM @schema@.hold('outbox.replay.' || job.id, oldest);
    PERFORM @schema@._write_journal('replay', NULL, summary || detail || jsonb_build_object('id', job.id));
    PERFORM @schema@._raise_revision();
    RETURN summary || jsonb_build_object('id', job.id, 'dry_run', dry_run);
END
$$;
