-- Whether an event passes a replay's filters, and has a message to send. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._replay_selects(e @schema@.event, aggregate_type text, event_type text,
                                                    since timestamptz, until timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (aggregate_type IS NULL OR e.aggregate_type = aggregate_type)
       AND (event_type IS NULL OR e.event_type = event_type)
       AND (since IS NULL OR e.created_at >= since) AND (until IS NULL OR e.created_at < until)
       AND (e.skipped_at IS NULL OR e.marker IS NOT NULL)
$$;
