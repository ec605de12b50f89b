-- A peek that also asks the next 64 positions' writers to ring, so that an idle publisher can poll
-- seldom. NOTIFY takes a global lock at commit, so it must stay that rare.
CREATE OR REPLACE FUNCTION @schema@._begin_idle_wait() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true), setval('@schema@.bell', @schema@._last_position() + 64);
    -- Read again: a writer that looked at the bell too early had drawn its position by then.
    RETURN @schema@._last_position();
END
$$;
