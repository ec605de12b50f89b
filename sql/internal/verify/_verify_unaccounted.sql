-- Looks through a batch of events after the id `passed` (NULL to begin) for ones that have no receipt, are not
-- given up, and that no publisher would fetch. No comparison of receipts with a stream would miss them.
-- Returns the id to go on from, or NULL at the end.
CREATE OR REPLACE FUNCTION @schema@._verify_unaccounted(run uuid, passed bigint) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
    last bigint := (SELECT max(e.id) FROM @schema@.event e);
    high bigint := last;
    middle bigint;
BEGIN
    IF passed IS NULL THEN
        passed := 0;
        -- Ids and times rise together, so halving finds where `since` begins.
        WHILE scope.since IS NOT NULL AND passed < high LOOP
            middle := (passed + high + 1) / 2;
            -- An erasure brings pruned events back under new ids.
            IF (SELECT e.created_at < scope.since FROM @schema@.event e WHERE e.id >= middle AND e.redacted_at IS NULL
                ORDER BY e.id LIMIT 1) THEN
                passed := middle;
            ELSE
                high := middle - 1;
            END IF;
        END LOOP;
    END IF;
    high := (SELECT min(e.id) + 50000 FROM @schema@.event e WHERE e.id > passed);

    WITH unsent AS MATERIALIZED (
        SELECT (SELECT x FROM @schema@.event x WHERE x.id = s.id) AS e FROM @schema@._stranded(passed, high) s (id)
    )
    INSERT INTO @schema@.suspect (run, stream, sign, event, generation, event_id, ref, seq, aggregate_type, aggregate_id)
    SELECT run, (@schema@._stream_of((e).aggregate_type)).id, 'absent', (e).id, 0, (e).event_id, (e).ref, (e).seq,
           convert_to((e).aggregate_type, 'UTF8'), convert_to((e).aggregate_id, 'UTF8')
    FROM unsent
    WHERE @schema@._verify_covers(scope, (e).aggregate_type, (e).aggregate_id);
    RETURN CASE WHEN high < last THEN high END;
END
$$;
