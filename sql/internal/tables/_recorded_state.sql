-- What the events say of a tracked row at a time. `known` is false if it has not changed since.
-- Raises where the answer would be a guess.
CREATE OR REPLACE FUNCTION @schema@._recorded_state(rel regclass, id text, at timestamptz,
                                                    OUT known boolean, OUT state jsonb)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    entry @schema@.tracked := @schema@._tracked_table(rel);
    own @schema@.counter := (SELECT c FROM @schema@._counter_of(entry.aggregate_type, id) c);
    pruned timestamptz := (SELECT p.through FROM @schema@.pruned p);
    nearest @schema@.event;
    side text := 'after';
    allowed boolean;
BEGIN
    allowed := @schema@._only_for('state_at');
    IF at < entry.since THEN
        RAISE EXCEPTION 'outbox: % is before the tracking of % began, at %', at, rel, entry.since
            USING ERRCODE = 'no_data_found';
    END IF;
    -- An event that is dated in the future has happened by now, but nothing tells when.
    SELECT * INTO nearest FROM @schema@.event e
    WHERE e.ref = own.ref AND e.created_at >= entry.since
      AND (e.created_at <= at OR at >= now() AND e.created_at > clock_timestamp()) ORDER BY e.seq DESC LIMIT 1;
    IF (SELECT e.created_at FROM @schema@.event e
        WHERE e.ref = own.ref AND e.seq > coalesce(nearest.seq, 0) AND e.created_at > at ORDER BY e.seq LIMIT 1)
       > clock_timestamp() THEN
        RAISE EXCEPTION 'outbox: the row''s next change may have come before %: a clock that was ahead dated it', at
            USING ERRCODE = 'no_data_found';
    END IF;
    IF nearest.id IS NULL THEN
        -- Pruning takes an aggregate's oldest events first, so with number 1 it has them all.
        IF at < pruned AND own.last_seq > 0
           AND NOT EXISTS (SELECT FROM @schema@.event e WHERE e.ref = own.ref AND e.seq = 1) THEN
            RAISE EXCEPTION 'outbox: % is behind retention: events up to % have been pruned', at, pruned
                USING ERRCODE = 'no_data_found', HINT = 'Raise the retention setting, or keep events with @schema@.hold.';
        END IF;
        SELECT * INTO nearest FROM @schema@.event e WHERE e.ref = own.ref AND e.created_at > at ORDER BY e.seq LIMIT 1;
        side := CASE WHEN nearest.event_type = 'snapshot' THEN 'after' ELSE 'before' END;
    END IF;
    known := nearest.id IS NOT NULL;
    IF known AND (nearest.payload IS NULL OR nearest.redacted_at IS NOT NULL) THEN
        RAISE EXCEPTION 'outbox: event %, which held that state, was redacted', nearest.event_id
            USING ERRCODE = 'no_data_found';
    END IF;
    state := nullif(convert_from(nearest.payload, 'UTF8')::jsonb -> side, 'null');
END
$$;
