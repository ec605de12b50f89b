-- For a reader that holds the slot, and whose `facts` were read since: takes the token, and returns _capture_plan.
-- The first reader starts where the slot does. Any later one reads again what the source has not taken as confirmed,
-- since after a failover that part of the log may be another.
CREATE OR REPLACE FUNCTION @schema@._capture_claim(name text, token bigint, facts jsonb) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own @schema@.capture;
BEGIN
    SELECT * INTO own FROM @schema@.capture c WHERE c.name = _capture_claim.name FOR NO KEY UPDATE;
    IF own.token IS DISTINCT FROM token OR (@schema@._capture_gap(name, facts)).cause IS NOT NULL THEN
        PERFORM @schema@._capture_fenced(name);
    END IF;
    UPDATE @schema@.capture c SET token = c.token + 1, stored_lsn = (facts #>> '{slot, confirmed}')::pg_lsn
    WHERE c.name = own.name;
    UPDATE @schema@.capture_report r SET mark_lsn = NULL, mark_time = NULL WHERE r.name = own.name;
    UPDATE @schema@.captured t SET since = (facts ->> 'time')::timestamptz, first_xid = (facts ->> 'xid')::bigint,
        had_rows = NOT facts -> 'tables' @> jsonb_build_array(
            jsonb_build_object('aggregate_type', t.aggregate_type, 'empty', true))
    WHERE t.capture = own.name AND (own.stored_lsn IS NULL OR t.since = 'infinity');
    PERFORM @schema@._make_durable();
    RETURN @schema@._capture_plan(name);
END
$$;
