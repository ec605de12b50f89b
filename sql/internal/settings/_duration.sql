-- Reads a duration such as 250ms, 5s, 1.5h, 1h30m or "7 days", as service/base/clock.c does. NULL for anything
-- else: `forever`, and 1M, which could be meant as a month. A day is 24 hours, whatever the time zone.
CREATE OR REPLACE FUNCTION @schema@._duration(value text) RETURNS interval
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    form constant text := replace('^(?:#(?:w|weeks?) ?)?(?:#(?:d|days?) ?)?(?:#(?:h|hrs?|hours?) ?)?'
                                  '(?:#(?:m|mins?|minutes?) ?)?(?:#(?:s|secs?|seconds?) ?)?'
                                  '(?:#(?:ms|msecs?|milliseconds?) ?)?$', '#', '([0-9]{1,8}(?:[.][0-9]{1,9})?) ?');
    given text COLLATE "C" := CASE value WHEN '0' THEN '0s' ELSE value END;
    ms numeric;
BEGIN
    SELECT sum(floor(part.amount::numeric * part.unit_ms)) INTO ms
    FROM unnest(regexp_match(lower(given), form), ARRAY[6048e5, 864e5, 36e5, 6e4, 1e3, 1]) part (amount, unit_ms)
    WHERE given !~ '[0-9] ?M(?![A-Za-z])';
    -- More would not fit an interval.
    RETURN CASE WHEN ms < 9e15 THEN interval '1 millisecond' * ms::float8 END;
END
$$;
