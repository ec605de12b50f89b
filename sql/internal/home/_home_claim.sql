-- What a publisher tells another database's publisher that asks about a source. See _home_meet.
-- NULL if this database has another source by now, as a copy does once it is confirmed.
CREATE OR REPLACE FUNCTION @schema@._home_claim(source text) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    boot bigint := @schema@._current_boot();
BEGIN
    RETURN (SELECT json_build_object(
                'boot', boot, 'epoch', (SELECT i.epoch FROM @schema@.instance i),
                'confirmed_ms', floor(extract(epoch FROM h.confirmed_at) * 1000),
                'serving_since_ms', CASE WHEN s.checked_boot = boot THEN floor(extract(epoch FROM s.checked_at) * 1000) END,
                'yielded', s.doubt IS NOT NULL AND NOT s.tied)
            FROM @schema@.home h, @schema@.standing s
            WHERE @schema@._home_is_here() AND @schema@._get_setting('source') = _home_claim.source);
END
$$;
