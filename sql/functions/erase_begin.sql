-- Begins an erasure, which doctor reports until erase_finish has found it complete. Returns what to look for:
--   sources   the values of ce-source that this outbox has used
--   used      the streams that it has ever sent to, as far as the database knows
--   pruned    whether the aggregate has had events that are no longer kept
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.erase_begin(aggregate_type text, aggregate_id text, reason text) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM outbox.check_name('aggregate_type', aggregate_type);
    PERFORM outbox.check_name('aggregate_id', aggregate_id);
    PERFORM outbox.check_name('reason', reason);
    PERFORM outbox.require_home();
    INSERT INTO outbox.erasure VALUES (erase_begin.aggregate_type, erase_begin.aggregate_id) ON CONFLICT DO NOTHING;
    RETURN json_build_object(
        'sources', outbox.sources(),
        'used', ARRAY(SELECT s.id FROM outbox.stream s
                      WHERE s.era > 0 OR EXISTS (SELECT FROM outbox.checkpoint c WHERE c.stream = s.id)
                         OR EXISTS (SELECT FROM outbox.prune_mark m WHERE m.stream = s.id)
                         OR EXISTS (SELECT FROM outbox.unerased u WHERE u.stream = s.id)
                         OR outbox.relay_receipt(s.id, 9223372036854775807, NULL) IS NOT NULL),
        'pruned', EXISTS (SELECT FROM outbox.counter c
                          WHERE c.aggregate_type = erase_begin.aggregate_type COLLATE "C"
                            AND c.aggregate_id = erase_begin.aggregate_id COLLATE "C"
                            AND (SELECT count(*) FROM outbox.event e WHERE e.ref = c.ref)
                                < outbox.last_number(c.ref, c.last_seq)));
END
$$;
