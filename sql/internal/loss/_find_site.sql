-- What the outbox knows of the site where a publisher reaches NATS, and of a stream:
--   site   known; first, if the outbox is tied to no site; or foreign
--   used   whether the outbox has sent anything
--   home   the address at which its streams were seen last
--   seen   the stream's row of stream_seen
CREATE OR REPLACE FUNCTION @schema@._find_site(publisher uuid, login text, address text, server text, stream smallint)
RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    used boolean := EXISTS (SELECT FROM @schema@.checkpoint c WHERE c.stream_seq > 0)
        OR EXISTS (SELECT FROM @schema@.stream s WHERE @schema@._receipt_before(s.id, 9223372036854775807, NULL) IS NOT NULL);
BEGIN
    RETURN json_build_object(
        'site', CASE
            WHEN EXISTS (SELECT FROM @schema@.nats_site s WHERE s.refuted AND s.login = login AND s.server = server)
                THEN 'foreign'
            WHEN EXISTS (SELECT FROM @schema@.nats_site s
                         WHERE NOT s.refuted AND s.login = login AND (s.address = address OR s.server = nullif(server, '')))
                THEN 'known'
            -- Before the first event only a running publisher ties the outbox, so a wrong address is easy to mend.
            WHEN EXISTS (SELECT FROM @schema@.nats_site s WHERE NOT s.refuted AND (used OR EXISTS (
                     SELECT FROM @schema@.publisher p WHERE p.id <> publisher AND p.expires_at > now()
                       AND (p.id = s.publisher OR (p.notes->>'login', p.notes->>'address') = (s.login, s.address)))))
                THEN 'foreign'
            ELSE 'first' END,
        'used', used,
        'home', (SELECT s.address FROM @schema@.nats_site s WHERE NOT s.refuted ORDER BY s.seen_at DESC LIMIT 1),
        'seen', (SELECT json_build_object('created', s.created, 'ours', s.ours,
                                          'at_ms', floor(extract(epoch FROM s.seen_at) * 1000))
                 FROM @schema@.stream_seen s WHERE s.stream = stream));
END
$$;
