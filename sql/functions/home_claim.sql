-- What a publisher tells another database's publisher that asks about this source. See home_meet.
-- Access: publisher
CREATE OR REPLACE FUNCTION outbox.home_claim() RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    boot bigint := outbox.current_boot();
BEGIN
    RETURN (SELECT json_build_object(
                'boot', boot, 'epoch', (SELECT i.epoch FROM outbox.instance i),
                'confirmed_ms', floor(extract(epoch FROM h.confirmed_at) * 1000),
                'serving_since_ms', CASE WHEN s.checked_boot = boot THEN floor(extract(epoch FROM s.checked_at) * 1000) END,
                'yielded', s.doubt IS NOT NULL AND NOT s.tied)
            FROM outbox.home h, outbox.standing s WHERE outbox.home_is_here());
END
$$;
