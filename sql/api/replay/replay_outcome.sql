-- How a replay ended, from the journal: {"id", "finished", "events", "queued", "parked"}. NULL until it has.
CREATE OR REPLACE FUNCTION @schema@.replay_outcome(id bigint) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT j.detail || jsonb_build_object('finished', j.action = 'replay_finished') FROM @schema@.journal j
    WHERE j.action IN ('replay_finished', 'replay_cancelled') AND j.detail -> 'id' = to_jsonb(replay_outcome.id)
    ORDER BY j.id DESC LIMIT 1
$$;
