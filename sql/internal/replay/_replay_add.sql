-- Stores a replay's job, holds the events from `oldest` on for it, and records `detail`. Returns its id.
CREATE OR REPLACE FUNCTION @schema@._replay_add(job @schema@.replay_job, oldest timestamptz, detail jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT count(*) FROM @schema@.replay_job) >= 100 THEN
        RAISE EXCEPTION 'outbox: 100 replays are unfinished, which is the limit'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Wait for them, or cancel some.';
    END IF;
    INSERT INTO @schema@.replay_job AS j (created_at, aggregate_type, aggregate_id, event_type, since, until, ref, floors,
                                          passed, last, events)
    VALUES (job.created_at, job.aggregate_type, job.aggregate_id, job.event_type, job.since, job.until, job.ref,
            job.floors, job.passed, job.last, job.events)
    RETURNING j.id INTO job.id;
    PERFORM @schema@.hold('outbox.replay.' || job.id, oldest);
    PERFORM @schema@._write_journal('replay', NULL, detail || jsonb_build_object('id', job.id));
    PERFORM @schema@._raise_revision();
    RETURN job.id;
END
$$;
