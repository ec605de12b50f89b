-- Stores how far the scans of a publisher's lanes have come. A floor passes over isolated aggregates, which only the
-- lane's owner releases, so it counts only under the owner's token. False if the publisher must start anew.
CREATE OR REPLACE FUNCTION @schema@._raise_floors(publisher uuid, boot bigint, lanes smallint[], tokens bigint[],
                                                  floors bigint[]) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    -- A crash that takes back a mark takes back this too, since it is later in the WAL.
    ignored text := set_config('synchronous_commit', 'off', true);
BEGIN
    IF boot IS DISTINCT FROM (SELECT b.id FROM @schema@._boot_id b) OR NOT @schema@._home_is_here()
       OR @schema@._last_position() < ANY (floors) THEN
        RETURN false;
    END IF;
    INSERT INTO @schema@.lane_floor AS f
    SELECT l.lane, floors[l.lane + 1] FROM @schema@.lane l
    WHERE l.holder = publisher AND l.token = tokens[array_position(lanes, l.lane)]
      AND floors[l.lane + 1] > coalesce((SELECT x.pos FROM @schema@.lane_floor x WHERE x.lane = l.lane), 0)
    ON CONFLICT (lane) DO UPDATE SET pos = greatest(f.pos, excluded.pos);
    RETURN true;
END
$$;
