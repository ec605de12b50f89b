-- What the events say of a tracked row at a time. `known` is false if it has not changed since.
-- Raises where the answer would be a guess: the event before that time, the one after it and the live row each tell
-- only if no untraced change may lie in between.
CREATE OR REPLACE FUNCTION @schema@._recorded_state(rel regclass, id text, at timestamptz,
                                                    OUT known boolean, OUT state jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    entry @schema@.tracked := @schema@._tracked_table(rel);
    own @schema@.counter := (SELECT c FROM @schema@._counter_of(entry.aggregate_type, id) c);
    pruned timestamptz := (SELECT p.through FROM @schema@.pruned p);
    -- The present, for a time in the future.
    asked timestamptz := least(at, clock_timestamp());
    open_span @schema@.untraced := @schema@._open_span(entry);
    untraced tstzmultirange;
    last @schema@.event;
    next @schema@.event;
    last_change jsonb;
    next_change jsonb;
    next_found jsonb;
    allowed boolean;
BEGIN
    allowed := @schema@._only_for('state_at');
    IF at < entry.since THEN
        RAISE EXCEPTION 'outbox: % is before the tracking of % began, at %', at, rel, entry.since
            USING ERRCODE = 'no_data_found';
    END IF;
    SELECT coalesce(range_agg(tstzrange(least(u.after, u.until), u.until, '(]')), '{}') INTO untraced
    FROM (SELECT * FROM @schema@.untraced x WHERE x.aggregate_type = entry.aggregate_type
          UNION ALL SELECT open_span.*) u WHERE u.until IS NOT NULL;

    -- An event that is dated in the future has happened by now, but nothing tells when.
    -- A restore, which writes every event again, is an untraced change.
    SELECT * INTO last FROM @schema@.event e
    WHERE e.ref = own.ref AND e.created_at >= entry.since
      AND CASE WHEN e.created_at > at THEN at >= now() AND e.created_at > clock_timestamp()
               ELSE least(clock_timestamp(), @schema@._settled_at(e.txid, e.created_at, e.xmin,
                              e.txid IS NOT NULL AND num_nulls(e.skipped_at, e.redacted_at) = 2
                              AND NOT untraced && tstzrange(e.created_at, NULL))) <= at END
    ORDER BY e.seq DESC LIMIT 1;
    SELECT * INTO next FROM @schema@.event e
    WHERE e.ref = own.ref AND e.seq > coalesce(last.seq, 0) AND e.created_at >= entry.since ORDER BY e.seq LIMIT 1;
    IF next.created_at > clock_timestamp() THEN
        RAISE EXCEPTION 'outbox: the row''s next change may have come before %: a clock that was ahead dated it', at
            USING ERRCODE = 'no_data_found';
    END IF;
    -- Pruning takes an aggregate's oldest events first, so with number 1 it has them all.
    IF last.id IS NULL AND at < pruned AND own.last_seq > 0
       AND NOT EXISTS (SELECT FROM @schema@.event e WHERE e.ref = own.ref AND e.seq = 1) THEN
        RAISE EXCEPTION 'outbox: % is behind retention: events up to % have been pruned', at, pruned
            USING ERRCODE = 'no_data_found', HINT = 'Raise the retention setting, or keep events with @schema@.hold.';
    END IF;

    IF last.id IS NOT NULL AND untraced && tstzrange(least(last.created_at, asked), asked, '[]') THEN
        last := NULL;
    END IF;
    IF last.id IS NULL AND untraced && tstzrange(least(next.created_at, asked), greatest(
        coalesce(next.created_at, clock_timestamp()), asked), '[]') THEN
        RAISE EXCEPTION 'outbox: rows of % may have changed without events around %', rel, at
            USING ERRCODE = 'no_data_found', HINT = 'The journal''s entries "untraced" and outboxd doctor say how.';
    END IF;
    known := coalesce(last.id, next.id) IS NOT NULL;
    last_change := convert_from(last.payload, 'UTF8')::jsonb;
    next_change := convert_from(next.payload, 'UTF8')::jsonb;
    next_found := next_change -> CASE WHEN next.event_type = 'snapshot' THEN 'after' ELSE 'before' END;
    IF next_change -> 'before_sha256' IS NOT NULL THEN
        next_found := NULL;
    END IF;

    IF known AND (CASE WHEN last.id IS NULL THEN next_change ELSE last_change END) IS NULL THEN
        RAISE EXCEPTION 'outbox: event %, which held that state, was redacted', coalesce(last.event_id, next.event_id)
            USING ERRCODE = 'no_data_found';
    ELSIF last.id IS NULL AND (next_change -> 'repair' IS NOT NULL OR next.event_type = 'deleted' AND next_found = 'null')
          OR last_change -> 'after' <> next_found AND NOT untraced && tstzrange(least(asked, next.created_at), next.created_at)
             AND (last_change -> 'shape' = next_change -> 'shape' OR 'null' IN (last_change -> 'after', next_found)) THEN
        RAISE EXCEPTION 'outbox: the row changed without an event at some time before %', next.created_at
            USING ERRCODE = 'no_data_found';
    ELSIF known AND last.id IS NULL AND next_found IS NULL THEN
        RAISE EXCEPTION 'outbox: event % had no room for that state', next.event_id USING ERRCODE = 'no_data_found';
    END IF;
    state := nullif(coalesce(last_change -> 'after', next_found), 'null');
END
$$;
