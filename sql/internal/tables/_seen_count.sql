-- An aggregate's last number when the calling statement began. STABLE: see _record_change.
CREATE OR REPLACE FUNCTION @schema@._seen_count(aggregate_type text, aggregate_id text) RETURNS bigint
LANGUAGE plpgsql STABLE @plan_by_index@ SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT CASE WHEN c.burst < 32 THEN c.last_seq
                        ELSE (SELECT max(e.seq) FROM @schema@.event e WHERE e.ref = c.ref) END
            FROM @schema@._counter_of(_seen_count.aggregate_type, _seen_count.aggregate_id) c);
END
$$;
