-- Returns the last position, and asks whoever draws one of the next 64 to notify, so that an idle publisher can poll
-- seldom. The sequence `bell` has that limit. NOTIFY takes a global lock at commit, so it must stay that rare.
CREATE OR REPLACE FUNCTION @schema@._begin_idle_wait() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true), setval('@schema@.bell', @schema@._last_position() + 64);
    -- Read again: a writer that read the limit before it was raised had drawn its position by then.
    RETURN @schema@._last_position();
END
$$;
