-- Whether a logical copy inherited no event, and a source that nobody chose. It then needs no operator.
-- `used` speaks for the counters while a restore is still loading them.
CREATE OR REPLACE FUNCTION outbox.home_is_template() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM outbox.standing s, outbox.home h WHERE NOT s.used)
       AND CASE WHEN pg_sequence_last_value('outbox.arrived_in') = outbox.home_key()
                THEN pg_sequence_last_value('outbox.arrived') = 0 ELSE NOT EXISTS (SELECT FROM outbox.counter) END
       AND NOT EXISTS (SELECT FROM outbox.journal j WHERE outbox.changes_source(j))
       AND NOT EXISTS (SELECT FROM pg_subscription_rel r WHERE r.srrelid = 'outbox.counter'::regclass);
END
$$;
