-- A time from which this server has surely been a primary. PostgreSQL does not record a promotion, so for a server
-- that has followed another it is when a publisher first reached it.
CREATE OR REPLACE FUNCTION @schema@._primary_since() RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
BEGIN
    BEGIN
        IF pg_last_xact_replay_timestamp() IS NULL AND pg_last_wal_receive_lsn() IS NULL THEN
            RETURN pg_postmaster_start_time();
        END IF;
    -- Some hosted servers refuse these two.
    EXCEPTION WHEN feature_not_supported OR insufficient_privilege OR object_not_in_prerequisite_state THEN
    END;
    RETURN (SELECT to_timestamp(b.id / 1e6) FROM @schema@.boot b);
END
$$;
