-- Begins an erasure, which doctor reports until _erase_finish has found it complete. Returns what to look for:
--   sources   the values of ce-source that this outbox has used
--   used      the streams that it has ever sent to, as far as the database knows
--   pruned    whether the aggregate has had events that are no longer kept
CREATE OR REPLACE FUNCTION @schema@._erase_begin(aggregate_type text, aggregate_id text, reason text) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
BEGIN
    PERFORM @schema@._check_name('aggregate_type', aggregate_type);
    PERFORM @schema@._check_name('aggregate_id', aggregate_id);
    PERFORM @schema@._check_name('reason', reason);
    PERFORM @schema@._require_home();
    INSERT INTO @schema@.erasure VALUES (_erase_begin.aggregate_type, _erase_begin.aggregate_id) ON CONFLICT DO NOTHING;
    RETURN json_build_object(
        'sources', @schema@._sources(),
        'used', ARRAY(SELECT s.id FROM @schema@.stream s
                      WHERE s.era > 0 OR EXISTS (SELECT FROM @schema@.checkpoint c WHERE c.stream = s.id)
                         OR EXISTS (SELECT FROM @schema@.prune_mark m WHERE m.stream = s.id)
                         OR EXISTS (SELECT FROM @schema@.unerased u WHERE u.stream = s.id)
                         OR @schema@._receipt_before(s.id, 9223372036854775807, NULL) IS NOT NULL),
        'pruned', EXISTS (SELECT FROM @schema@._counter_of(_erase_begin.aggregate_type, _erase_begin.aggregate_id) c
                          WHERE (SELECT count(*) FROM @schema@.event e WHERE e.ref = c.ref)
                                < @schema@._last_number(c.ref, c.last_seq)));
END
$$;
