-- The ten commonest pairs of aggregate type and event type among the newest thousand events, for doctor.
CREATE OR REPLACE FUNCTION @schema@._recent_types() RETURNS json
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
    SELECT coalesce(json_agg(common), '[]') FROM (
        SELECT newest.aggregate_type, newest.event_type
        FROM (SELECT e.aggregate_type, e.event_type FROM @schema@.event e ORDER BY e.id DESC LIMIT 1000) newest
        GROUP BY 1, 2 ORDER BY count(*) DESC, 1, 2 LIMIT 10) common
$$;
