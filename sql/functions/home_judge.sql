-- Looks up messages of this source for the home check. Of those that the database neither knows nor has pruned, it
-- returns the highest epoch and the newest time; and of the others, the highest epoch.
-- Access: publisher
CREATE OR REPLACE FUNCTION outbox.home_judge(event_ids uuid[], epochs integer[], created_ats timestamptz[]) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT json_build_object(
                'known_epoch', max(m.epoch) FILTER (WHERE NOT m.unknown),
                'unknown_epoch', max(m.epoch) FILTER (WHERE m.unknown),
                'unknown_us', extract(epoch FROM max(m.created_at) FILTER (WHERE m.unknown)) * 1000000)
            FROM (SELECT u.*, (SELECT e.id FROM outbox.event_of(u.event_id, u.created_at) e) IS NULL
                              AND u.created_at > (SELECT p.through FROM outbox.pruned p) AS unknown
                  FROM unnest(event_ids, epochs, created_ats) u (event_id, epoch, created_at) OFFSET 0) m);
END
$$;
