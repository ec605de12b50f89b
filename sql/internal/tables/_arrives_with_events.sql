-- Whether this backend applies a subscription while the outbox's events arrive by subscription too. The change
-- at hand was then recorded where it was made.
CREATE OR REPLACE FUNCTION @schema@._arrives_with_events() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_subscription_rel r WHERE r.srrelid = '@schema@.event'::regclass)
       AND EXISTS (SELECT FROM pg_stat_subscription s WHERE s.pid = pg_backend_pid());
END
$$;
