-- Removes a replay's job and its hold, on record as `action`. False if there is no such job.
CREATE OR REPLACE FUNCTION @schema@._replay_end(id bigint, action text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    job @schema@.replay_job;
BEGIN
    DELETE FROM @schema@.replay_job j WHERE j.id = _replay_end.id RETURNING * INTO job;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM @schema@.release('outbox.replay.' || id);
    PERFORM @schema@._write_journal(action, NULL, jsonb_build_object('id', id, 'events', job.events, 'queued', job.queued,
                                                                     'parked', @schema@._replay_parked(job)));
    RETURN true;
END
$$;
