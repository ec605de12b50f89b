-- Whether no fetch would find the first delivery of an event. Only damage to the tables leaves an unsent one so.
CREATE OR REPLACE FUNCTION @schema@._is_stranded(event bigint, ref bigint, seq bigint) RETURNS boolean
LANGUAGE plpgsql STABLE @plan_by_index@ AS $$
BEGIN
    RETURN coalesce((SELECT _is_stranded.seq < a.unsent_from FROM @schema@.isolated a WHERE a.ref = _is_stranded.ref),
                    (SELECT event <= f.pos FROM @schema@.lane_floor f WHERE f.lane = @schema@._lane_of(ref)), false);
END
$$;

-- The ids of such events in (after, through].
CREATE OR REPLACE FUNCTION @schema@._stranded(after bigint, through bigint) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE @plan_in_order@ @plan_nested_loops@ AS $$
BEGIN
    RETURN QUERY
    SELECT e.id FROM @schema@._gaps(after, through, '{}', -1) gap,
    LATERAL (SELECT x.id FROM @schema@.event x
             WHERE x.id BETWEEN gap.first AND gap.last AND x.skipped_at IS NULL AND @schema@._is_stranded(x.id, x.ref, x.seq)
             ORDER BY x.id) e;
END
$$;
