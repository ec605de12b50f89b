-- Called before configure changes a setting. Refuses a new `source` once the old one has been used, and notes a new `stream`.
CREATE OR REPLACE FUNCTION @schema@._home_allow_setting(name text, previous text, value text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF name = 'stream' THEN
        UPDATE @schema@.standing SET stream_told_in = @schema@._home_key() # @schema@._server_key();
    ELSIF name = 'source' AND value IS DISTINCT FROM previous THEN
        IF value COLLATE "C" !~ '^([A-Za-z0-9._~:/?#@!$&''()*+,;=[\]-]|%[0-9A-Fa-f]{2})+$'
           OR value COLLATE "C" ~ '#.*#|^(?![A-Za-z][A-Za-z0-9+.-]*:)[^/?#]*:' THEN
            PERFORM @schema@._reject('source', 'must be a URI reference, such as /shop/orders or urn:shop, as CloudEvents asks');
        END IF;
        -- Waits for a heartbeat that is about to record the source as used.
        PERFORM FROM @schema@.standing FOR UPDATE;
        IF EXISTS (SELECT FROM @schema@.standing s WHERE s.used)
           OR EXISTS (SELECT FROM @schema@.counter) AND EXISTS (SELECT FROM @schema@.lane l WHERE l.holder IS NOT NULL) THEN
            RAISE EXCEPTION 'outbox: source cannot change once events have been published under it, since consumers '
                            'would wait for each aggregate''s number 1'
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = 'A copy of the database gets a source of its own from `outboxd confirm copy`.';
        END IF;
        -- Another outbox may have this source, or have had it.
        UPDATE @schema@.standing SET checked_boot = NULL;
    END IF;
END
$$;
