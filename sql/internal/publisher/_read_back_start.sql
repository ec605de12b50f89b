-- Where a check of a stream starts: the lowest checkpoint of these lanes, and the highest receipt.
CREATE OR REPLACE FUNCTION @schema@._read_back_start(stream smallint, lanes smallint[]) RETURNS json
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
    SELECT json_build_object(
        'checkpoint', (SELECT min(coalesce(c.stream_seq, 0)) FROM unnest(lanes) l (lane)
                       LEFT JOIN @schema@.checkpoint c ON c.stream = _read_back_start.stream AND c.lane = l.lane),
        'top', @schema@._receipt_before(stream, 9223372036854775807, NULL))
$$;
