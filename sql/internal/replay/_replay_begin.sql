-- The body of replay.
CREATE OR REPLACE FUNCTION @schema@._replay_begin(aggregate_type text, aggregate_id text, event_type text,
                                                  since timestamptz, until timestamptz, dry_run boolean) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan
-- hold warns if `since` lies among the pruned events; only _replay_check_kept knows whether it matters.
SET client_min_messages = error AS $$
#variable_conflict use_variable
DECLARE
    only_ref bigint;
    selected record;
    job @schema@.replay_job;
    summary jsonb;
BEGIN
    PERFORM @schema@._check_name(given.argument, given.value)
    FROM (VALUES ('aggregate_type', aggregate_type), ('aggregate_id', aggregate_id), ('event_type', event_type))
         given (argument, value)
    WHERE given.value IS NOT NULL;
    IF aggregate_id IS NOT NULL AND aggregate_type IS NULL THEN
        PERFORM @schema@._reject('aggregate_id', 'needs an aggregate_type');
    ELSIF num_nonnulls(aggregate_type, event_type, since, until) = 0 THEN
        PERFORM @schema@._reject('replay', 'needs a selection; for everything, give since => ''-infinity''');
    ELSIF since >= until THEN
        PERFORM @schema@._reject('since', 'must be before until');
    ELSIF dry_run IS NULL THEN
        PERFORM @schema@._reject('dry_run', 'must be true or false');
    END IF;
    IF aggregate_id IS NOT NULL THEN
        only_ref := coalesce((SELECT c.ref FROM @schema@._counter_of(aggregate_type, aggregate_id) c), 0);
    END IF;

    SELECT count(*) AS events, count(DISTINCT e.ref) AS aggregates, min(e.created_at) AS oldest,
           max(e.created_at) AS newest, min(CASE WHEN only_ref IS NULL THEN e.id ELSE e.seq END) AS first,
           max(CASE WHEN only_ref IS NULL THEN e.id ELSE e.seq END) AS last,
           -- The job takes what was first sent by then, which is all of this even if the clock has stepped back.
           greatest(clock_timestamp(), max(sent.last_at)) AS began
    INTO selected FROM @schema@.event e,
         LATERAL (SELECT max(r.sent_at) AS last_at FROM @schema@._receipts r WHERE r.event = e.id) sent
    WHERE (only_ref IS NULL OR e.ref = only_ref)
      AND @schema@._replay_selects(e, aggregate_type, event_type, since, until)
      AND sent.last_at IS NOT NULL;
    SELECT selected.began, aggregate_type, aggregate_id, event_type, since, until, only_ref, selected.first - 1,
           selected.last, selected.events
    INTO job.created_at, job.aggregate_type, job.aggregate_id, job.event_type, job.since, job.until, job.ref,
         job.passed, job.last, job.events;
    summary := @schema@._replay_add(job, selected.aggregates, selected.oldest, selected.newest, dry_run, jsonb_build_object(
        'aggregate_type', aggregate_type, 'aggregate_id', aggregate_id, 'event_type', event_type,
        'since', @schema@._audit_time(since), 'until', @schema@._audit_time(until)));
    -- Last, so that it also sees what was pruned while the events were counted.
    PERFORM @schema@._replay_check_kept(aggregate_type, aggregate_id, since);
    RETURN summary;
END
$$;
