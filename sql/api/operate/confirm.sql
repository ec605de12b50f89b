-- Says what this database is, so that sending goes on. Returns false if that changed nothing.
--   moved   the outbox's new home. It keeps the source; publishers start a new epoch unless nothing is forgotten.
--   copy    a copy beside the original. It takes a new source, and forgets the events that it inherited. Unless
--           `same_stream`, the setting `stream` must have been given here first, and the routes go.
--   nats    the NATS system that the running publishers reach is this outbox's from now on.
CREATE OR REPLACE FUNCTION @schema@.confirm(what text, same_stream boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    kind text := lower(btrim(what));
    own @schema@.standing;
    detail jsonb := '{}';
BEGIN
    IF kind IS NULL OR kind NOT IN ('moved', 'copy', 'nats') THEN
        PERFORM @schema@._reject('what', format('must be moved, copy or nats, not %s',
                                                coalesce(to_json(left(what, 80)), 'null')));
    ELSIF same_stream IS NULL OR same_stream AND kind <> 'copy' THEN
        PERFORM @schema@._reject('same_stream', 'must be true or false, and goes with copy');
    ELSIF kind = 'nats' THEN
        PERFORM @schema@._confirm_nats();
        RETURN true;
    END IF;
    SELECT * INTO own FROM @schema@.standing FOR UPDATE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'outbox: the seed rows are missing'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Put them back with `outboxd migrate`.';
    END IF;
    PERFORM @schema@._keep_in_step();

    IF kind = 'moved' AND @schema@._home_standing() = 'home' THEN
        -- A snapshot that has passed for a failover must still outrank its original, should that come back.
        PERFORM @schema@._home_write(true), @schema@._make_durable();
        RETURN false;
    -- A script that is run twice must neither fail nor erase what the copy has done since.
    ELSIF kind = 'copy' AND @schema@._home_standing() <> 'doubt' AND (
        SELECT j.detail @> jsonb_build_object('as', 'copy', 'stream', @schema@._get_setting('stream'))
        FROM @schema@.journal j WHERE j.action = 'confirm' ORDER BY j.id DESC LIMIT 1)
    THEN
        RETURN false;
    ELSIF @schema@._home_standing() = 'home' AND own.used THEN
        RAISE EXCEPTION 'outbox: this database is publishing as the outbox''s home, and a copy forgets its events'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'If it is a copy all the same, stop its publishers, restart PostgreSQL, and confirm again.';
    END IF;
    IF kind = 'moved' THEN
        PERFORM @schema@._lower_floors();
        PERFORM @schema@._home_move_in(false);
        PERFORM @schema@._raise_revision();
        PERFORM @schema@._make_durable();
    ELSIF NOT same_stream AND own.stream_told_in IS DISTINCT FROM @schema@._home_key() # @schema@._server_key() THEN
        RAISE EXCEPTION 'outbox: a copy must be told its stream, or its events would reach the consumers of %',
                        @schema@._get_setting('stream')
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give --set stream=NAME, and on the same NATS --set subject=TEMPLATE; or --same-stream. '
                         'In SQL, call @schema@.configure first, or pass same_stream => true.';
    ELSE
        IF NOT same_stream THEN
            DELETE FROM @schema@.routing;
        END IF;
        detail := jsonb_build_object('stream', @schema@._get_setting('stream'), 'forgotten', @schema@._forget_inherited());
        PERFORM @schema@._home_start_anew();
    END IF;
    PERFORM @schema@._write_journal('confirm', NULL, detail || jsonb_build_object('as', kind, 'source', @schema@._get_setting('source')));
    RETURN true;
END
$$;
