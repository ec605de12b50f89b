-- Replaces what is on record of one server. The newest 256 sites are kept.
CREATE OR REPLACE FUNCTION @schema@._record_site(publisher uuid, login text, address text, server text, refuted boolean)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    LOCK TABLE @schema@.nats_site IN SHARE ROW EXCLUSIVE MODE;
    DELETE FROM @schema@.nats_site s
    WHERE (s.login = _record_site.login AND s.server = _record_site.server
           AND (s.address = _record_site.address OR s.refuted <> _record_site.refuted))
       OR s.seen_at < (SELECT o.seen_at FROM @schema@.nats_site o ORDER BY o.seen_at DESC OFFSET 254 LIMIT 1);
    INSERT INTO @schema@.nats_site VALUES (login, address, server, refuted, publisher, clock_timestamp());
END
$$;
