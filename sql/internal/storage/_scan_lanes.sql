-- A publisher's poll. For each lane in the order given, it returns the deliveries above the lane's
-- floor in position order, less those that the publisher has (`known`) and those set aside. It stops
-- at `quota` rows a lane, `max_rows` in all, or the row that reaches `max_bytes`. The summary says:
--   reach           per lane, the position up to which it looked; this bounds passing over rows
--   last, xact      the last position drawn, and a transaction id drawn after reading it
--   before, after   the writers older than `since_xact` that ran before and after the scan
--   seats           aggregates set aside that are due, with their seat_causes: see due_aggregates
--   causes          those for which an aggregate is due, for each stream in `survey` and in rising order
-- It takes no row lock, so a publisher that freezes while reading the result blocks nobody.
CREATE OR REPLACE FUNCTION @schema@._scan_lanes(lanes smallint[], floors bigint[], known bigint[], quota integer,
                                                max_rows integer, max_bytes integer, max_payload integer,
                                                since_xact bigint, xact_above bigint, horizon bigint, unwanted bigint[],
                                                max_seats integer, causes integer[], cause_limits integer[],
                                                survey smallint[])
RETURNS SETOF @schema@.delivery
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET work_mem = '16MB' @plan_in_order@ AS $$
DECLARE
    span constant bigint := 100000;
    last bigint := @schema@._last_position();
    before bigint[] := @schema@._writers_before(since_xact);
    reach bigint[] := array_fill(last, ARRAY[cardinality(lanes)]);
    state record;
    seats bigint[];
    seat_causes integer[];
    due_causes integer[];
    closing @schema@.delivery;
BEGIN
    IF last - span > ANY (floors) THEN
        -- Dead rows that this has passed need not be passed again. Above `horizon`, a row may yet
        -- commit among them.
        SELECT array_agg(greatest(l.floor, least(horizon, q.pos - 1)) ORDER BY l.place),
               array_agg(least(last, q.pos + span) ORDER BY l.place) INTO floors, reach
        FROM unnest(lanes, floors) WITH ORDINALITY l (lane, floor, place)
        LEFT JOIN LATERAL (SELECT x.pos FROM @schema@.queue x
                           WHERE x.lane = l.lane AND x.pos > l.floor ORDER BY x.pos LIMIT 1) q ON true;
    END IF;

    RETURN QUERY
    SELECT d.pos, d.ctid, d.event, d.ref, d.seq, d.generation, d.size, d.lane, d.epoch, m.*, NULL::text
    FROM (
        SELECT q.*, sum(q.size) OVER (ROWS UNBOUNDED PRECEDING) - q.size AS bytes_before
        FROM unnest(lanes, floors, reach) l (lane, floor, reach),
        LATERAL (
            SELECT x.ctid, x.* FROM @schema@.queue x
            WHERE x.lane = l.lane AND x.pos > l.floor AND x.pos <= l.reach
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
           EXISTS (SELECT FROM @schema@.isolated) AS any_aside INTO state;
    IF state.any_aside AND cardinality(lanes) > 0 THEN
        SELECT array_agg(s.ref), array_agg(s.cause) INTO seats, seat_causes
        FROM @schema@._due_aggregates(lanes, unwanted, max_seats, causes, cause_limits) s;
        due_causes := ARRAY(SELECT c FROM unnest(survey) s (stream), @schema@._due_causes(s.stream, lanes) c);
    END IF;
    closing.summary := json_build_object(
        'revision', state.revision, 'boot', state.boot, 'reach', reach, 'last', last, 'seats', seats,
        'seat_causes', seat_causes, 'causes', due_causes,
        'xact', CASE WHEN last > xact_above THEN pg_current_xact_id()::text::bigint END,
        'before', before, 'after', CASE WHEN before = '{}' THEN before ELSE @schema@._writers_before(since_xact) END);
    RETURN NEXT closing;
END
$$;
