-- A bit for each of these lanes. With more than 64 lanes, neighbours share one.
CREATE OR REPLACE FUNCTION @schema@._lane_mask(lanes smallint[]) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    lane smallint;
    mask bigint := 0;
BEGIN
    FOREACH lane IN ARRAY lanes LOOP
        mask := mask | (1::bigint << (lane * 64 / @schema@._lane_count()));
    END LOOP;
    RETURN mask;
END
$$;
