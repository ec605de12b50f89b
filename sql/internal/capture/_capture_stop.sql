-- Records a gap that a reader found in the log itself.
CREATE OR REPLACE FUNCTION @schema@._capture_stop(name text, cause text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE @schema@.capture_report r SET gap = cause, lasting = true WHERE r.name = _capture_stop.name
$$;
