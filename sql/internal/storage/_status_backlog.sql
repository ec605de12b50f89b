-- Measures the queue with bounded work, whatever its size and however many dead rows an old
-- snapshot keeps in it. LIMIT bounds only live rows, but a range of positions bounds both. So it
-- counts down from the newest position in growing ranges, for about 10 ms or 10,000 rows, and takes
-- what lies below from a sample of the table's pages.
-- `by_lane` starts at lane 0. `oldest` is the lowest internal id of an event that was never sent.
CREATE OR REPLACE FUNCTION @schema@._status_backlog(OUT by_lane bigint[], OUT resends bigint, OUT oldest bigint,
                                                    OUT estimated boolean)
LANGUAGE plpgsql STABLE @plan_in_order@ AS $$
DECLARE
    lanes constant smallint[] := ARRAY(SELECT generate_series(0, @schema@._lane_count() - 1));
    started constant timestamptz := clock_timestamp();
    step_started timestamptz;
    upper_pos bigint := 9223372036854775807;
    span bigint := 4096;
    lower_pos bigint := (SELECT last_value FROM @schema@.position) - span;
    counted bigint := 0;
    percent real;
    part record;
BEGIN
    by_lane := array_fill(0, ARRAY[cardinality(lanes)], ARRAY[0]);
    resends := 0;
    estimated := false;
    LOOP
        step_started := clock_timestamp();
        FOR part IN
            SELECT l.lane, q.* FROM unnest(lanes) l (lane),
            LATERAL (SELECT count(*) AS total, count(*) FILTER (WHERE x.generation > 0) AS resends,
                            min(x.event) FILTER (WHERE x.generation = 0) AS oldest
                     FROM @schema@.queue x WHERE x.lane = l.lane AND x.pos > lower_pos AND x.pos <= upper_pos) q
            WHERE q.total > 0
        LOOP
            by_lane[part.lane] := by_lane[part.lane] + part.total;
            counted := counted + part.total;
            resends := resends + part.resends;
            oldest := least(oldest, part.oldest);
        END LOOP;
        IF lower_pos <= 0 THEN
            RETURN;
        END IF;
        EXIT WHEN counted >= 10000 OR clock_timestamp() - started > interval '10 ms';
        span := span * CASE WHEN clock_timestamp() - step_started < interval '0.25 ms' THEN 8 ELSE 2 END;
        upper_pos := lower_pos;
        lower_pos := lower_pos - span;
    END LOOP;

    percent := @schema@._sample_percent('@schema@.queue');
    estimated := percent < 100;
    FOR part IN
        SELECT x.lane, count(*) AS total, count(*) FILTER (WHERE x.generation > 0) AS resends,
               min(x.event) FILTER (WHERE x.generation = 0) AS oldest
        FROM @schema@.queue x TABLESAMPLE SYSTEM (percent) REPEATABLE (0) WHERE x.pos <= lower_pos GROUP BY x.lane
    LOOP
        by_lane[part.lane] := by_lane[part.lane] + round(part.total * 100 / percent);
        resends := resends + round(part.resends * 100 / percent);
        oldest := least(oldest, part.oldest);
    END LOOP;
END
$$;
