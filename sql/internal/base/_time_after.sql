-- The time of an event that follows one of the time `earlier`. It is later even if the clock has stepped back,
-- unless `earlier` is misdated. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._time_after(earlier timestamptz) RETURNS timestamptz
LANGUAGE sql AS $$
    SELECT greatest(clock_timestamp(),
                    CASE WHEN NOT @schema@._is_misdated(earlier) THEN earlier + interval '1 microsecond' END)
$$;
