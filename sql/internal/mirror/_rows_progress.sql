-- What _row_progress gives, for each of these aggregates in order.
CREATE OR REPLACE FUNCTION @schema@._rows_progress(aggregate_type text, ids text[])
RETURNS TABLE (number bigint, queued boolean, stream text, era integer, stream_seq bigint, age_ms bigint, id text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.*, g.id FROM unnest(ids) WITH ORDINALITY g (id, place), @schema@._row_progress(aggregate_type, g.id) p
    ORDER BY g.place
$$;
