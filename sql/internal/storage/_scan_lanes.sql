-- A publisher's poll. It returns the first deliveries of these lanes above each lane's `scan_from` and floor, in position
-- order, less those that the publisher has (`known`) and those of isolated aggregates.
-- It stops at `max_rows`, or at the row that reaches `max_bytes`. A last row has the summary:
--   starts          per lane, the position after which it looked
--   reach           the position up to which it would look; this limits how many rows one call passes over
--   last, xact      the last position drawn, and a transaction id drawn after reading it
--   before, after   the writers older than `since_xact` that ran before and after the scan
--   due_refs        isolated aggregates that are due, with their due_causes: see _due_aggregates
--   surveyed        the causes for which an aggregate is due, for each stream in `survey` and in rising order
-- It takes no row lock, so a publisher that freezes while reading the result blocks nobody.
CREATE OR REPLACE FUNCTION @schema@._scan_lanes(lanes smallint[], scan_from bigint[], known bigint[],
                                                max_rows integer, max_bytes integer, max_payload integer,
                                                since_xact bigint, xact_above bigint, horizon bigint, unwanted bigint[],
                                                max_active integer, causes integer[], cause_limits integer[],
                                                survey smallint[])
RETURNS SETOF @schema@.delivery
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET work_mem = '16MB' @plan_in_order@
@plan_nested_loops@ AS $$
DECLARE
    span constant bigint := 65536;
    last bigint := @schema@._last_position();
    before bigint[] := @schema@._writers_before(since_xact);
    reach bigint := last;
    starts bigint[];
    start_of bigint[];
    low bigint;
    had int8multirange;
    mask bigint := @schema@._lane_mask(lanes);
    state record;
    due_refs bigint[];
    due_causes integer[];
    surveyed integer[];
    closing @schema@.delivery;
BEGIN
    SELECT array_agg(l.start), min(l.start), (SELECT coalesce(range_agg(int8range(k, k + 1)), '{}') FROM unnest(known) k)
    INTO starts, low, had
    FROM (SELECT greatest(g.start, (SELECT f.pos FROM @schema@.lane_floor f WHERE f.lane = g.lane))
          FROM unnest(lanes, scan_from) g (lane, start)) l (start);
    IF last < ANY (starts) THEN
        -- Someone has set the sequence back, or another owner has just raised a floor.
        DELETE FROM @schema@.lane_floor f WHERE f.pos > @schema@._last_position();
        starts := scan_from;
        low := last;
        reach := 0;
    ELSIF low + span < least(horizon, last) THEN
        -- The next scan can begin only at or below a horizon that is stuck, so one that gets beyond it must go on to the end.
        reach := (SELECT min(e.id) + span FROM @schema@.event e WHERE e.id > low);
        reach := CASE WHEN reach <= least(horizon, last) THEN reach ELSE last END;
    END IF;
    FOR place IN 1 .. cardinality(lanes) LOOP
        start_of[lanes[place]] := starts[place];
    END LOOP;

    RETURN QUERY
    SELECT d.pos, d.event, d.ref, d.seq, d.generation, d.size, d.lane, d.epoch, d.event_id, d.created_at, d.aggregate_type,
           d.aggregate_id, d.event_type, d.marker_type, d.content_type, d.headers, d.payload, d.given_id, d.predecessor,
           d.txid, d.txsize, d.summary
    FROM (
        SELECT m.*, sum(m.size) OVER (ROWS UNBOUNDED PRECEDING) - m.size AS bytes_before
        FROM @schema@._gaps(low, reach, had, mask) gap,
        LATERAL (SELECT * FROM @schema@._deliveries(NULL, 0, NULL, max_payload) x
                 WHERE x.event BETWEEN gap.first AND gap.last AND x.event > start_of[x.lane]
                   AND (NOT EXISTS (SELECT FROM @schema@.isolated)
                        OR (SELECT true FROM @schema@.isolated a WHERE a.ref = x.ref) IS NULL)
                 ORDER BY x.event) m
        LIMIT max_rows
    ) d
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
        'revision', state.revision, 'boot', state.boot, 'starts', starts, 'reach', reach, 'last', last,
        'due_refs', due_refs, 'due_causes', due_causes, 'surveyed', surveyed,
        'xact', CASE WHEN last > xact_above THEN pg_current_xact_id()::text::bigint END,
        'before', before, 'after', CASE WHEN before = '{}' THEN before ELSE @schema@._writers_before(since_xact) END);
    RETURN NEXT closing;
END
$$;
