-- For isolated aggregates: up to `quota` deliveries of each after the given number, in
-- number order. Stops at the row that reaches `max_bytes`. Ends with a summary row, like _scan_lanes.
CREATE OR REPLACE FUNCTION @schema@._fetch_isolated(refs bigint[], after_seqs bigint[], quotas integer[],
                                                    max_bytes integer, max_payload integer)
RETURNS SETOF @schema@.delivery
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET work_mem = '16MB' @plan_in_order@ AS $$
DECLARE
    closing @schema@.delivery;
BEGIN
    RETURN QUERY
    SELECT d.pos, d.ctid, d.event, d.ref, d.seq, d.generation, d.size, d.lane, d.epoch, m.*, NULL::text
    FROM (
        SELECT q.*, sum(q.size) OVER (ROWS UNBOUNDED PRECEDING) - q.size AS bytes_before
        FROM unnest(refs, after_seqs, quotas) a (ref, after_seq, quota),
        LATERAL (SELECT x.ctid, x.* FROM @schema@.queue x
                 WHERE x.ref = a.ref AND x.seq > a.after_seq ORDER BY x.seq LIMIT a.quota) q
    ) d, @schema@._message_of(d.event, max_payload) m
    WHERE d.bytes_before < max_bytes;
    IF FOUND THEN
        PERFORM @schema@._make_durable();
    END IF;
    closing.summary := json_build_object('revision', (SELECT revision FROM @schema@.instance),
                                         'boot', (SELECT id FROM @schema@._boot_id));
    RETURN NEXT closing;
END
$$;
