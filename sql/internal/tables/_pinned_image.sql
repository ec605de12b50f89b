-- What _plain_image gives, whatever the writer's settings and however many columns are withheld.
CREATE OR REPLACE FUNCTION @schema@._pinned_image(value anyelement, mask jsonb, masked text[]) RETURNS text
LANGUAGE plpgsql STABLE
SET TimeZone = 'UTC' SET IntervalStyle = 'postgres' SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
DECLARE
    image text;
    run text;
BEGIN
    IF mask IS NULL OR num_nulls(value) = 1 THEN
        RETURN row_to_json(value)::text;
    END IF;
    image := row_to_json(jsonb_populate_record(value, mask))::text;
    FOREACH run IN ARRAY masked LOOP
        image := replace(image, run, '');
    END LOOP;
    RETURN image;
END
$$;
