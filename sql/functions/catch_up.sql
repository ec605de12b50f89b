-- Raises each sequence above the rows that it numbered, which a move by logical replication leaves undone, and notes
-- where the inherited events end. Whoever draws from a sequence calls keep_in_step first, so nobody draws meanwhile.
CREATE OR REPLACE FUNCTION outbox.catch_up() RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    -- "outboxsq" in ASCII. Held by the session and only for this call: other emits must not wait for the caller's commit.
    key constant bigint := 8031453476610929521;
    top bigint;
    standing text;
BEGIN
    PERFORM pg_advisory_lock(key);
    IF pg_sequence_last_value('outbox.in_step') IS DISTINCT FROM outbox.server_key() THEN
        standing := outbox.home_standing();
        PERFORM outbox.raise_sequences();
        top := CASE WHEN EXISTS (SELECT FROM outbox.counter) THEN outbox.relay_peek() ELSE 0 END;
        IF standing <> 'home' AND coalesce(pg_sequence_last_value('outbox.inherited'), -1) = -1 THEN
            PERFORM setval('outbox.inherited', top);
        END IF;
        -- Any start of the server may be that of a physical copy, until it is known to be one.
        IF pg_sequence_last_value('outbox.arrived_in') IS DISTINCT FROM outbox.home_key()
           OR standing <> 'doubt' AND outbox.home_is_here() THEN
            PERFORM setval('outbox.arrived', top), setval('outbox.arrived_in', outbox.home_key());
        END IF;
        PERFORM setval('outbox.in_step', outbox.server_key());
    END IF;
    PERFORM pg_advisory_unlock(key);
EXCEPTION WHEN query_canceled OR OTHERS THEN
    PERFORM pg_advisory_unlock(key) FROM pg_locks l
    WHERE l.locktype = 'advisory' AND l.pid = pg_backend_pid() AND (l.classid::bigint << 32 | l.objid::bigint) = key;
    RAISE;
END
$$;
