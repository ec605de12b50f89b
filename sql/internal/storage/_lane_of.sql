-- The lane of an aggregate. Stable, since the lane count is fixed at installation.
CREATE OR REPLACE FUNCTION @schema@._lane_of(ref bigint) RETURNS smallint
LANGUAGE sql IMMUTABLE AS $$
    SELECT ((ref % 2147483647 * 1327217885 % 2147483647) * @schema@._lane_count() / 2147483647)::smallint
$$;
