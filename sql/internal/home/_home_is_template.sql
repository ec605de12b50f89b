-- Whether a logical copy inherited no event, and a source that nobody chose. It then needs no operator.
-- While a restore is still loading the counters, only `used` shows that there were events.
CREATE OR REPLACE FUNCTION @schema@._home_is_template() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM @schema@.standing s, @schema@.home h WHERE NOT s.used)
       AND CASE WHEN pg_sequence_last_value('@schema@.arrived_in') = @schema@._home_key()
                THEN pg_sequence_last_value('@schema@.arrived') = 0 ELSE NOT EXISTS (SELECT FROM @schema@.counter) END
       AND NOT EXISTS (SELECT FROM @schema@.journal j WHERE @schema@._changes_source(j))
       AND NOT EXISTS (SELECT FROM pg_subscription_rel r WHERE r.srrelid = '@schema@.counter'::regclass);
END
$$;
