-- Measures the backlog with bounded work, whatever its size. Each of its three parts is counted up to about 10,000
-- deliveries, and the rest of it is estimated.
-- `by_lane` starts at lane 0. `oldest` is the lowest internal id of an event that was never sent.
CREATE OR REPLACE FUNCTION @schema@._status_backlog(OUT by_lane bigint[], OUT resends bigint, OUT oldest bigint,
                                                    OUT estimated boolean)
LANGUAGE plpgsql STABLE @plan_in_order@ @plan_nested_loops@ AS $$
DECLARE
    percent real := @schema@._sample_percent('@schema@.resend');
    part record;
BEGIN
    by_lane := array_fill(0, ARRAY[@schema@._lane_count()], ARRAY[0]);
    resends := 0;
    estimated := false;
    FOR part IN
        SELECT *, false AS resent FROM @schema@._measure_scans()
        UNION ALL
        SELECT *, false FROM @schema@._measure_isolated()
        UNION ALL
        SELECT x.lane, count(*) * 100 / percent, NULL, percent < 100, true
        FROM @schema@.resend x TABLESAMPLE SYSTEM (percent) REPEATABLE (0) GROUP BY x.lane
    LOOP
        by_lane[part.lane] := by_lane[part.lane] + round(part.total);
        resends := resends + CASE WHEN part.resent THEN round(part.total) ELSE 0 END;
        oldest := least(oldest, part.oldest);
        estimated := estimated OR part.estimated;
    END LOOP;
END
$$;
