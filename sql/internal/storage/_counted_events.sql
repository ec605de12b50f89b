-- What _count_events has noted for the calling transaction. Call it before drawing a position. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._counted_events() RETURNS text
LANGUAGE sql AS $$
    SELECT coalesce(nullif(current_setting('@schema@.counted', true), ''), @schema@._restore_count())
$$;
