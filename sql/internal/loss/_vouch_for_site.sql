-- Records a site as one of the outbox's NATS system, and with `created`, a stream as whole.
-- A site that the stream itself has not `recognised` must still be known or the first: else this returns false.
CREATE OR REPLACE FUNCTION @schema@._vouch_for_site(publisher uuid, login text, address text, server text, stream smallint,
                                                    recognised boolean, created text, ours boolean) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A record that a crash takes back is made again by the next check.
    ignored text := set_config('synchronous_commit', 'off', true);
    site text;
BEGIN
    -- Of two publishers that start on two systems, only one can be the first.
    LOCK TABLE @schema@.nats_site IN SHARE ROW EXCLUSIVE MODE;
    site := @schema@._find_site(publisher, login, address, server, stream)->>'site';
    IF site = 'foreign' AND NOT recognised THEN
        RETURN false;
    ELSIF site = 'first' AND NOT recognised THEN
        DELETE FROM @schema@.nats_site;
    END IF;
    PERFORM @schema@._record_site(publisher, login, address, server, false);
    IF created IS NOT NULL THEN
        INSERT INTO @schema@.stream_seen VALUES (stream, left(created, 64), ours, now())
        ON CONFLICT ON CONSTRAINT stream_seen_pkey
        DO UPDATE SET created = excluded.created, ours = excluded.ours, seen_at = excluded.seen_at;
    END IF;
    RETURN true;
END
$$;
