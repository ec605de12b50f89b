-- For _status_backlog: the first deliveries of isolated aggregates. It looks at 1,000 busy ones and 1,000 others,
-- which stand for the rest. Past 10,000 deliveries it goes by their numbers, which leaves in those that were skipped.
CREATE OR REPLACE FUNCTION @schema@._measure_isolated()
RETURNS TABLE (lane smallint, total float8, oldest bigint, estimated boolean) LANGUAGE plpgsql STABLE AS $$
DECLARE
    most constant integer := 1000;
    percent real := @schema@._sample_percent('@schema@.isolated');
    budget bigint := 10000;
    busy boolean;
    seen @schema@.isolated[];
    weight float8;
    own @schema@.isolated;
    first_seq bigint;
BEGIN
    FOREACH busy IN ARRAY '{true, false}'::boolean[] LOOP
        IF busy THEN
            seen := ARRAY(SELECT a FROM @schema@.isolated a WHERE a.stream = 0 AND a.retry_at IS NOT NULL LIMIT most);
        ELSE
            seen := ARRAY(SELECT a FROM @schema@.isolated a WHERE (a.stream > 0 OR a.retry_at IS NULL) IS TRUE
                          ORDER BY a.ref LIMIT most);
        END IF;
        weight := CASE WHEN cardinality(seen) < most THEN 1 ELSE (
            SELECT greatest(1, count(*) * 100 / percent::float8 / most)
            FROM @schema@.isolated a TABLESAMPLE SYSTEM (percent) REPEATABLE (0)
            WHERE (a.stream = 0 AND a.retry_at IS NOT NULL) = busy) END;
        FOREACH own IN ARRAY seen LOOP
            SELECT count(*), min(q.event), min(q.seq) INTO total, oldest, first_seq
            FROM (SELECT * FROM @schema@._unsent u WHERE u.ref = own.ref AND u.seq >= own.unsent_from
                  ORDER BY u.seq LIMIT budget + 2) q;
            estimated := total > budget + 1 OR weight > 1;
            IF total > budget + 1 THEN
                total := (SELECT max(e.seq) FROM @schema@.event e WHERE e.ref = own.ref) - first_seq + 1;
            END IF;
            budget := greatest(0, budget - total);
            lane := own.lane;
            total := total * weight;
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;
