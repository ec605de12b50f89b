-- Decides a batch of a stream's suspects after the id `passed`. Returns the verdicts with their
-- counts, then a row `reached` with the id to go on from, or with 0 at the end.
CREATE OR REPLACE FUNCTION @schema@._verify_judge(run uuid, stream smallint, passed bigint)
RETURNS TABLE (verdict text, count bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    s @schema@.suspect;
    found_kind text;
    verdicts text[];
    reached bigint := 0;
BEGIN
    PERFORM @schema@._verify_scope(run);
    FOR s IN SELECT * FROM @schema@.suspect x WHERE x.run = _verify_judge.run AND x.id > passed ORDER BY x.id LIMIT 2000 LOOP
        reached := s.id;
        CONTINUE WHEN s.stream <> stream;
        found_kind := @schema@._verify_verdict(s);
        verdicts := verdicts || found_kind;
        IF found_kind = 'unknown' THEN
            BEGIN
                s.ref := (SELECT c.ref FROM @schema@._counter_of(convert_from(s.aggregate_type, 'UTF8'),
                                                                 convert_from(s.aggregate_id, 'UTF8')) c);
            EXCEPTION WHEN data_exception THEN
                -- A name that this database cannot hold is none of its aggregates.
                s.ref := NULL;
            END;
        END IF;
        IF found_kind IN ('missing', 'duplicated', 'out_of_order', 'altered', 'unknown', 'unerased') THEN
            UPDATE @schema@.suspect x SET kind = found_kind, ref = s.ref WHERE x.run = s.run AND x.id = s.id;
        END IF;
    END LOOP;
    RETURN QUERY SELECT v, count(*) FROM unnest(verdicts) v WHERE v IS NOT NULL GROUP BY 1;
    RETURN QUERY SELECT 'reached', reached;
END
$$;
