-- What _count_events noted last, which is of another transaction or NULL if the calling one has no event yet.
-- Call it before drawing a position. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._counted_events() RETURNS bigint[]
LANGUAGE sql AS $$
    SELECT coalesce(nullif(current_setting('@schema@.counted', true), '')::bigint[], @schema@._recount_events())
$$;
