-- For _status_backlog: what the lanes' scans have yet to send. It counts up from the floors, through at most 64
-- stretches of 1,024 ids, and counts the newest stretch. What lies between comes from 64 samples of 64 ids.
CREATE OR REPLACE FUNCTION @schema@._measure_scans()
RETURNS TABLE (lane smallint, total float8, oldest bigint, estimated boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
    floors record;
    last bigint := (SELECT max(e.id) FROM @schema@.event e);
    passed bigint;
    reached bigint;
    counted bigint := 0;
    step bigint;
BEGIN
    SELECT * INTO floors FROM @schema@._floors();
    passed := floors.lowest;
    FOR stretch IN 1 .. 65 LOOP
        EXIT WHEN (passed < last) IS NOT TRUE;
        step := (last - 1024 - passed) / 64;
        IF stretch <= 64 AND counted < 10000 THEN
            reached := (SELECT min(e.id) + 1023 FROM @schema@.event e WHERE e.id > passed);
        ELSIF step <= 64 THEN
            reached := last;
        ELSE
            RETURN QUERY
            SELECT u.lane, count(*) * step / 64::float8, min(u.event), true
            FROM generate_series(passed + step / 2, last - 1024, step) sample (after),
            LATERAL (SELECT * FROM @schema@._unsent_above(floors.by_lane, sample.after - 32, sample.after + 32) OFFSET 0) u
            GROUP BY u.lane
            -- Also if the samples hold none.
            UNION ALL SELECT 0::smallint, 0, NULL, true;
            passed := last - 1024;
            reached := last;
        END IF;
        FOR lane, total, oldest, estimated IN
            SELECT u.lane, count(*), min(u.event), false FROM @schema@._unsent_above(floors.by_lane, passed, reached) u GROUP BY 1
        LOOP
            counted := counted + total;
            RETURN NEXT;
        END LOOP;
        passed := reached;
    END LOOP;
END
$$;
