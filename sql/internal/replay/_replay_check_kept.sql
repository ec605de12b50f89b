-- Raises an error that names the earliest time available, if pruning may have taken an event of
-- these aggregates that was created at `since` or later.
CREATE OR REPLACE FUNCTION @schema@._replay_check_kept(aggregate_type text, aggregate_id text, since timestamptz)
RETURNS void
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    through timestamptz := (SELECT p.through FROM @schema@.pruned p);
    kept_from timestamptz;
BEGIN
    since := coalesce(since, '-infinity');
    IF through IS NULL OR through = '-infinity' OR since > through THEN
        RETURN;
    END IF;
    -- What an aggregate has lost is no newer than its oldest kept event.
    SELECT max(least(oldest.created_at, through)) INTO kept_from FROM @schema@.counter c
    LEFT JOIN LATERAL (SELECT e.seq, e.created_at FROM @schema@.event e WHERE e.ref = c.ref ORDER BY e.seq LIMIT 1) oldest
           ON true
    WHERE (aggregate_type IS NULL OR c.aggregate_type = aggregate_type)
      AND (aggregate_id IS NULL OR c.aggregate_id = aggregate_id)
      AND c.last_seq > 0 AND oldest.seq IS DISTINCT FROM 1;
    IF since <= kept_from THEN
        RAISE EXCEPTION 'outbox: the replay reaches behind what is kept; the earliest time available is %',
            @schema@._audit_time(kept_from + interval '1 microsecond')
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give that as since.';
    END IF;
END
$$;
