-- A publisher's poll. For each lane in the order given, it returns the deliveries above the lane's
-- `scan_from` in position order, less those that the publisher has (`known`) and those of isolated aggregates.
-- It stops at `quota` rows a lane, `max_rows` in all, or the row that reaches `max_bytes`. A last row has the summary:
--   reach           per lane, the position up to which it looked; this limits how many rows one call passes over
--   last, xact      the last position drawn, and a transaction id drawn after reading it
--   before, after   the writers older than `since_xact` that ran before and after the scan
--   due_refs        isolated aggregates that are due, with their due_causes: see _due_aggregates
--   surveyed        the causes for which an aggregate is due, for each stream in `survey` and in rising order
-- It takes no row lock, so a publisher that freezes while reading the result blocks nobody.
CREATE OR REPLACE FUNCTION @schema@._scan_lanes(lanes smallint[], scan_from bigint[], known bigint[], quota integer,
                                                max_rows integer, max_bytes integer, max_payload integer,
                                                since_xact bigint, xact_above bigint, horizon bigint, unwanted bigint[],
                                                max_active integer, causes integer[], cause_limits integer[],
                                                survey smallint[])
RETURNS SETOF @schema@.delivery
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET work_mem = '16MB' @plan_in_order@ AS $$
DECLARE
    span constant bigint := 100000;
    last bigint := @schema@._last_position();
    before bigint[] := @schema@._writers_before(since_xact);
    reach bigint[] := array_fill(last, ARRAY[cardinality(lanes)]);
    state record;
    due_refs bigint[];
    due_causes integer[];
    surveyed integer[];
    closing @schema@.delivery;
BEGIN
    IF last - span > ANY (scan_from) THEN
        -- Start each lane at its first live row, so that the dead ones before it are read only once.
        -- But start no higher than `horizon`: above it, a row may yet commit among them.
        SELECT array_agg(greatest(l.start, least(horizon, q.pos - 1)) ORDER BY l.place),
               array_agg(least(last, q.pos + span) ORDER BY l.place) INTO scan_from, reach
        FROM unnest(lanes, scan_from) WITH ORDINALITY l (lane, start, place)
        LEFT JOIN LATERAL (SELECT x.pos FROM @schema@.queue x
                           WHERE x.lane = l.lane AND x.pos > l.start ORDER BY x.pos LIMIT 1) q ON true;
    END IF;

    RETURN QUERY
    SELECT d.pos, d.ctid, d.event, d.ref, d.seq, d.generation, d.size, d.lane, d.epoch, m.*, NULL::text
    FROM (
        SELECT q.*, sum(q.size) OVER (ROWS UNBOUNDED PRECEDING) - q.size AS bytes_before
        FROM unnest(lanes, scan_from, reach) l (lane, start, reach),
        LATERAL (
            SELECT x.ctid, x.* FROM @schema@.queue x
            WHERE x.lane = l.lane AND x.pos > l.start AND x.pos <= l.reach
              AND x.pos NOT IN (SELECT unnest(known))
              AND (NOT EXISTS (SELECT FROM @schema@.isolated)
                   OR (SELECT true FROM @schema@.isolated a WHERE a.ref = x.ref) IS NULL)
            ORDER BY x.pos LIMIT quota) q
        LIMIT max_rows
    ) d, @schema@._message_of(d.event, max_payload) m
    WHERE d.bytes_before < max_bytes;
    IF FOUND THEN
        PERFORM @schema@._make_durable();
    END IF;

    SELECT (SELECT revision FROM @schema@.instance), (SELECT id FROM @schema@._boot_id) AS boot,
           EXISTS (SELECT FROM @schema@.isolated) AS any_isolated INTO state;
    IF state.any_isolated AND cardinality(lanes) > 0 THEN
        SELECT array_agg(s.ref), array_agg(s.cause) INTO due_refs, due_causes
        FROM @schema@._due_aggregates(lanes, unwanted, max_active, causes, cause_limits) s;
        surveyed := ARRAY(SELECT c FROM unnest(survey) s (stream), @schema@._due_causes(s.stream, lanes) c);
    END IF;
    closing.summary := json_build_object(
        'revision', state.revision, 'boot', state.boot, 'reach', reach, 'last', last, 'due_refs', due_refs,
        'due_causes', due_causes, 'surveyed', surveyed,
        'xact', CASE WHEN last > xact_above THEN pg_current_xact_id()::text::bigint END,
        'before', before, 'after', CASE WHEN before = '{}' THEN before ELSE @schema@._writers_before(since_xact) END);
    RETURN NEXT closing;
END
$$;
