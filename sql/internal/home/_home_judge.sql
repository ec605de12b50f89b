-- Looks up messages of this source for the home check. Of those that the database neither knows nor has pruned, it
-- returns the highest epoch and the newest time; and of the others, the highest epoch.
CREATE OR REPLACE FUNCTION @schema@._home_judge(event_ids uuid[], epochs integer[], created_ats timestamptz[]) RETURNS json
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
    SELECT json_build_object(
        'known_epoch', max(m.epoch) FILTER (WHERE NOT m.unknown),
        'unknown_epoch', max(m.epoch) FILTER (WHERE m.unknown),
        'unknown_us', extract(epoch FROM max(m.created_at) FILTER (WHERE m.unknown)) * 1000000)
    FROM (SELECT u.*, (SELECT e.id FROM @schema@._event_of(u.event_id, u.created_at) e) IS NULL
                      AND u.created_at > (SELECT p.through FROM @schema@.pruned p) AS unknown
          FROM unnest(event_ids, epochs, created_ats) u (event_id, epoch, created_at) OFFSET 0) m
$$;
