-- Records what a publisher saw of a stream. A NULL argument for `compacted` leaves it as it is.
-- A publisher without lanes is heard only while no other has any.
CREATE OR REPLACE FUNCTION @schema@._report_stream(stream smallint, compacted boolean, last_error text, publisher uuid)
RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE @schema@.stream s
    SET compacted = coalesce(_report_stream.compacted, s.compacted), last_error = _report_stream.last_error
    WHERE s.id = stream
      AND (SELECT bool_or(l.holder = publisher) FROM @schema@.lane l) IS NOT FALSE
      AND (s.compacted <> _report_stream.compacted OR s.last_error IS DISTINCT FROM _report_stream.last_error)
$$;
