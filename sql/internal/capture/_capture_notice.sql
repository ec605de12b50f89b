-- Takes in the tables of `facts`, and notes what changed them untraced. A table that a store holds is left for later,
-- and a difference that is a gap for _capture_gap to find.
CREATE OR REPLACE FUNCTION @schema@._capture_notice(name text, facts jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    now jsonb;
    entry @schema@.captured;
    found_out record;
BEGIN
    FOR now IN SELECT jsonb_array_elements(facts -> 'tables') LOOP
        SELECT * INTO entry FROM @schema@.captured t
        WHERE t.aggregate_type = now ->> 'aggregate_type' AND t.capture = name AND t.described <> now
          AND t.described_lsn <= (facts ->> 'lsn')::pg_lsn
          AND (t.described -> 'oid', t.described -> 'member', t.described -> 'key') = (now -> 'oid', now -> 'member',
              now -> 'key')
        FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        found_out := @schema@._capture_untraced(entry, now);
        IF found_out.cause IS NOT NULL THEN
            entry.untraced_xid := CASE WHEN entry.untraced IS NULL THEN found_out.xid END;
            entry.untraced := found_out.cause;
            entry.untraced_at := clock_timestamp();
        END IF;
        UPDATE @schema@.captured t SET described = now, described_lsn = (facts ->> 'lsn')::pg_lsn,
                                       untraced = entry.untraced, untraced_at = entry.untraced_at,
                                       untraced_xid = entry.untraced_xid
        WHERE t.aggregate_type = entry.aggregate_type;
    END LOOP;
END
$$;
