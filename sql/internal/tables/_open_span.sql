-- The span in which a tracked table may have changed without events and that nothing has cleared, or NULL. It includes
-- what the `fingerprint`, by default the present one, shows and _look_at_table has not yet recorded.
CREATE OR REPLACE FUNCTION @schema@._open_span(entry @schema@.tracked, fingerprint jsonb DEFAULT NULL)
RETURNS @schema@.untraced LANGUAGE plpgsql STABLE AS $$
DECLARE
    memory @schema@.table_memory := (SELECT m FROM @schema@.table_memory m WHERE m.aggregate_type = entry.aggregate_type);
    span @schema@.untraced := (SELECT u FROM @schema@.untraced u WHERE u.aggregate_type = entry.aggregate_type AND NOT u.cleared);
    changes text[];
BEGIN
    fingerprint := coalesce(fingerprint, @schema@._table_fingerprint(entry.rel, @schema@._present_choice(entry.rel, entry.choice)));
    changes := @schema@._untraced_changes(coalesce(memory.fingerprint, fingerprint), fingerprint);
    IF changes = '{}' THEN
        RETURN span;
    END IF;
    RETURN ROW(entry.aggregate_type, least(span.after, memory.looked_at, now()),
               greatest(clock_timestamp(), span.until + interval '1 microsecond'),
               ARRAY(SELECT DISTINCT unnest(span.changes || changes) ORDER BY 1 LIMIT 10), false)::@schema@.untraced;
END
$$;
