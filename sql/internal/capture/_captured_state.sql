-- A captured row as it was at a time of the source's clock, by its events alone. Raises where they do not suffice.
CREATE OR REPLACE FUNCTION @schema@._captured_state(name text, key text, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @exact_text@ @plan_by_index@ AS $$
DECLARE
    entry @schema@.captured := (SELECT t FROM @schema@.captured t WHERE t.aggregate_type = @schema@._captured_type(name));
    through timestamptz := (SELECT r.through FROM @schema@.capture_report r WHERE r.name = entry.capture);
    id text := @schema@._captured_id(entry, key);
    change record;
    next jsonb;
    next_type text;
    next_seq bigint;
    state jsonb;
    lacking text[];
    problem text := CASE
        WHEN entry.untraced IS NOT NULL OR entry.inexact
            THEN coalesce(entry.untraced, 'untraced changes were accepted') || ', and no reconcile has passed since'
        WHEN at < entry.since THEN format('its changes are known only from %s on', entry.since)
        WHEN at > through IS NOT FALSE
            THEN format('its changes are stored only up to %s', coalesce(through, entry.since)) END;
BEGIN
    FOR change IN
        SELECT e.seq, e.event_type, CASE WHEN e.redacted_at IS NULL THEN e.payload END AS payload,
               (SELECT t.times[CASE WHEN t.txids IS NULL THEN 1 ELSE array_position(t.txids, e.txid) END]
                FROM @schema@.capture_time t WHERE t.capture = entry.capture AND t.last_id >= e.id
                  AND e.created_at >= (SELECT p.through FROM @schema@.pruned p) ORDER BY t.last_id LIMIT 1) AS time
        FROM @schema@._counter_of(entry.aggregate_type, id) c JOIN @schema@.event e ON e.ref = c.ref
        WHERE problem IS NULL ORDER BY e.seq DESC
    LOOP
        IF change.payload IS NULL OR change.time IS NULL THEN
            problem := 'an event that could hold the answer was redacted, or is past retention';
            EXIT;
        END IF;
        next := convert_from(change.payload, 'UTF8')::jsonb;
        next_type := change.event_type;
        next_seq := change.seq;
        CONTINUE WHEN change.time > at AND state IS NULL;
        IF state IS NULL AND next -> 'after' = 'null' THEN
            RETURN NULL;
        END IF;
        EXIT WHEN next -> 'after' = 'null';
        -- Large values that a change left alone are in an earlier event.
        state := CASE WHEN state IS NULL THEN next -> 'after'
                      ELSE (SELECT state || coalesce(jsonb_object_agg(v.key, v.value), '{}')
                            FROM jsonb_each(next -> 'after') v WHERE v.key = ANY (lacking)) END;
        lacking := ARRAY(SELECT n
            FROM unnest(coalesce(lacking, ARRAY(SELECT jsonb_array_elements_text(next -> 'unchanged')))) n
                         WHERE state -> n IS NULL);
        IF lacking = '{}' THEN
            RETURN state;
        END IF;
    END LOOP;
    -- All events are later than the time, so the first of them may tell what came before. But a TRUNCATE makes no
    -- event for a row that had none.
    IF problem IS NULL AND state IS NULL AND next_seq = 1 AND next -> 'repair' IS NULL THEN
        state := nullif(next -> CASE WHEN next_type = 'snapshot' THEN 'after' ELSE 'before' END, 'null');
        IF state IS NOT NULL OR next_type = 'inserted' AND entry.truncated_xid IS NULL THEN
            RETURN state;
        END IF;
    ELSIF problem IS NULL AND next IS NULL AND entry.backfill = 'finished' AND entry.truncated_xid IS NULL
          AND NOT EXISTS (SELECT FROM @schema@._counter_of(entry.aggregate_type, id)) THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'outbox: the state of that row of % at % is not known: %', entry.aggregate_type, at,
        coalesce(problem, 'no event that is kept has all of it') USING ERRCODE = 'no_data_found';
END
$$;
