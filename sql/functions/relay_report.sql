-- Records what a publisher saw of a stream. A NULL argument for `compacted` leaves it as it is.
-- A publisher without lanes is heard only while no other has any.
-- Access: publisher
CREATE OR REPLACE FUNCTION outbox.relay_report(stream smallint, compacted boolean, last_error text, publisher uuid)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
BEGIN
    UPDATE outbox.stream s
    SET compacted = coalesce(relay_report.compacted, s.compacted), last_error = relay_report.last_error
    WHERE s.id = stream
      AND (SELECT bool_or(l.holder = publisher) FROM outbox.lane l) IS NOT FALSE
      AND (s.compacted <> relay_report.compacted OR s.last_error IS DISTINCT FROM relay_report.last_error);
END
$$;
