-- A publisher's heartbeat: renews its lease, saves its checkpoints, hands back the lanes in
-- `releases`, ends leases that have run out, and claims free lanes up to an even share.
-- One that is not `ready` gets no share while another is, and one whose `notes` call it a stray gets none.
-- `gave_up` says that a send has gone unanswered since its last heartbeat.
-- With lease_ms = 0 it leaves instead. Returns the lanes that it owns now.
CREATE OR REPLACE FUNCTION @schema@._heartbeat(publisher uuid, name text, version text, ready boolean,
                                               lease_ms integer, boot bigint, revision bigint, lanes smallint[],
                                               tokens bigint[], streams smallint[], stream_seqs bigint[],
                                               releases smallint[], gave_up boolean, notes jsonb)
RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ignored text := set_config('synchronous_commit', 'off', true);
    expires timestamptz := clock_timestamp() + lease_ms * interval '1 millisecond';
    home jsonb;
    this_boot bigint;
    this_revision bigint;
    gone uuid[];
    share integer;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE EXCEPTION 'outbox: a publisher needs READ COMMITTED' USING ERRCODE = 'invalid_transaction_state';
    END IF;
    PERFORM @schema@._follow_clock();
    this_boot := @schema@._current_boot();
    home := @schema@._home_heartbeat();

    -- Waits for whoever is ending this lease, and then finds its lanes gone.
    INSERT INTO @schema@.publisher AS p (id, joined_at, expires_at, ready, name, version, notes)
    VALUES (publisher, clock_timestamp(), expires, ready, left(name, 255), left(version, 64), notes)
    ON CONFLICT (id) DO UPDATE
    SET expires_at = excluded.expires_at, ready = excluded.ready, notes = excluded.notes, noted_at = now();

    LOCK TABLE @schema@.stream IN ROW SHARE MODE;
    this_revision := (SELECT i.revision FROM @schema@.instance i);
    IF cardinality(streams) > 0 AND boot = this_boot AND revision = this_revision THEN
        INSERT INTO @schema@.checkpoint AS c (stream, lane, stream_seq)
        SELECT s.stream, l.lane, s.stream_seq FROM unnest(streams, stream_seqs) s (stream, stream_seq), @schema@.lane l
        WHERE l.holder = publisher AND l.token = tokens[array_position(lanes, l.lane)]
        ON CONFLICT (stream, lane) DO UPDATE SET stream_seq = excluded.stream_seq
        WHERE c.stream_seq <> excluded.stream_seq;
    END IF;

    IF gave_up THEN
        UPDATE @schema@.lane l SET given_up_at = now() WHERE l.holder = publisher;
    END IF;
    WITH ended AS (
        DELETE FROM @schema@.publisher WHERE id = ANY (ARRAY(
            SELECT p.id FROM @schema@.publisher p WHERE p.expires_at <= clock_timestamp() FOR UPDATE SKIP LOCKED))
        RETURNING id
    )
    SELECT array_agg(id) INTO gone FROM ended;
    IF gone IS NOT NULL OR cardinality(releases) > 0 THEN
        UPDATE @schema@.lane l SET holder = NULL,
            given_up_at = CASE WHEN l.holder = publisher AND l.lane = ANY (releases) THEN l.given_up_at ELSE now() END
        WHERE l.holder = ANY (gone) OR (l.holder = publisher AND l.lane = ANY (releases));
    END IF;

    -- The remainder goes to the longest-serving, so that a newcomer moves as few lanes as it can.
    SELECT (@schema@._lane_count() + live.total - live.rank) / live.total INTO share
    FROM (SELECT p.id, row_number() OVER (ORDER BY p.joined_at, p.id) AS rank, count(*) OVER () AS total
          FROM @schema@.publisher p
          WHERE p.ready
             OR (p.notes->'stray' = 'false' AND NOT EXISTS (SELECT FROM @schema@.publisher r WHERE r.ready))) live
    WHERE live.id = publisher AND home ->> 'state' = 'home';
    IF share > 0 THEN
        UPDATE @schema@.lane SET holder = publisher, token = token + 1 WHERE lane = ANY (ARRAY(
            SELECT l.lane FROM @schema@.lane l WHERE l.holder IS NULL ORDER BY l.lane
            LIMIT greatest(0, share - (SELECT count(*) FROM @schema@.lane h WHERE h.holder = publisher))
            FOR UPDATE SKIP LOCKED));
    END IF;

    RETURN (SELECT json_build_object(
        'home', home, 'boot', this_boot, 'revision', this_revision, 'share', coalesce(share, 0),
        'oldest_binary', (@schema@.installed()).oldest_binary,
        'lanes', coalesce(array_agg(l.lane), '{}'), 'tokens', coalesce(array_agg(l.token), '{}'),
        -- About as long as a kernel goes on sending for a process that has ended.
        'late_copies', coalesce(max(l.given_up_at) > now() - interval '2 minutes', false),
        'peers', @schema@._peer_notes(publisher, notes->'asks' = 'true'),
        'due', EXISTS (
            SELECT FROM (SELECT 0::smallint UNION ALL SELECT s.id FROM @schema@.stream s) s (id), @schema@.lane h,
            LATERAL (SELECT FROM @schema@._isolated a WHERE a.stream = s.id AND a.lane = h.lane AND a.retry_at <= now()
                     ORDER BY a.retry_at LIMIT 1) a
            WHERE h.holder = publisher))
    FROM @schema@.lane l WHERE l.holder = publisher);
END
$$;
