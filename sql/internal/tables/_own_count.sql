-- An aggregate's last number if the calling transaction has taken it, else NULL; -1 if the counter has stopped counting.
-- VOLATILE, so that it sees all that the transaction has done.
CREATE OR REPLACE FUNCTION @schema@._own_count(aggregate_type text, aggregate_id text) RETURNS bigint
LANGUAGE plpgsql @plan_by_index@ SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    number bigint;
BEGIN
    SELECT CASE WHEN c.burst < 32 THEN c.last_seq ELSE -1 END INTO number
    FROM @schema@._counter_of(_own_count.aggregate_type, _own_count.aggregate_id) c WHERE c.xact = pg_current_xact_id();
    RETURN number;
END
$$;
