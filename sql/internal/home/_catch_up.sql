-- Raises each sequence above the rows that it numbered, which a move by logical replication leaves undone, and notes
-- where the inherited events end. Whoever draws from a sequence calls _keep_in_step first, so nobody draws meanwhile.
CREATE OR REPLACE FUNCTION @schema@._catch_up() RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    -- "outboxsq" in ASCII. Held by the session and only for this call: other emits must not wait for the caller's commit.
    key constant bigint := 8031453476610929521 # @schema_key@;
    top bigint;
    standing text;
BEGIN
    PERFORM pg_advisory_lock(key);
    IF pg_sequence_last_value('@schema@.in_step') IS DISTINCT FROM @schema@._server_key() THEN
        standing := @schema@._home_standing();
        PERFORM @schema@._raise_sequences();
        top := CASE WHEN EXISTS (SELECT FROM @schema@.counter) THEN @schema@._last_position() ELSE 0 END;
        IF standing <> 'home' AND coalesce(pg_sequence_last_value('@schema@.inherited'), -1) = -1 THEN
            PERFORM setval('@schema@.inherited', top);
        END IF;
        -- Any start of the server may be that of a physical copy, until it is known to be one.
        IF pg_sequence_last_value('@schema@.arrived_in') IS DISTINCT FROM @schema@._home_key()
           OR standing <> 'doubt' AND @schema@._home_is_here() THEN
            PERFORM setval('@schema@.arrived', top), setval('@schema@.arrived_in', @schema@._home_key());
        END IF;
        PERFORM setval('@schema@.in_step', @schema@._server_key());
    END IF;
    PERFORM pg_advisory_unlock(key);
EXCEPTION WHEN query_canceled OR OTHERS THEN
    PERFORM pg_advisory_unlock(key) FROM pg_locks l
    WHERE l.locktype = 'advisory' AND l.pid = pg_backend_pid() AND (l.classid::bigint << 32 | l.objid::bigint) = key;
    RAISE;
END
$$;
