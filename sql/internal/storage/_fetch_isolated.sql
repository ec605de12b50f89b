-- For isolated aggregates: up to `quota` deliveries of each after the given number, in
-- number order. Stops at the row that reaches `max_bytes`. Ends with a summary row, like _scan_lanes.
CREATE OR REPLACE FUNCTION @schema@._fetch_isolated(refs bigint[], after_seqs bigint[], quotas integer[],
                                                    max_bytes integer, max_payload integer)
RETURNS SETOF @schema@.delivery
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET work_mem = '16MB' @plan_in_order@
@plan_nested_loops@ AS $$
DECLARE
    closing @schema@.delivery;
BEGIN
    RETURN QUERY
    SELECT d.pos, d.event, d.ref, d.seq, d.generation, d.size, d.lane, d.epoch, d.event_id, d.created_at, d.aggregate_type,
           d.aggregate_id, d.event_type, d.marker_type, d.content_type, d.headers, d.payload, d.given_id, d.predecessor,
           d.txid, d.txsize, d.summary
    FROM (
        SELECT m.*, sum(m.size) OVER (ROWS UNBOUNDED PRECEDING) - m.size AS bytes_before
        FROM unnest(refs, after_seqs, quotas) a (ref, after_seq, quota), @schema@._next_queued(a.ref, a.after_seq, a.quota) q,
        LATERAL (SELECT * FROM @schema@._deliveries(q.pos, q.generation, q.epoch, max_payload) x
                 WHERE x.event = q.event LIMIT 1) m
    ) d
    WHERE d.bytes_before < max_bytes;
    IF FOUND THEN
        PERFORM @schema@._make_durable();
    END IF;
    closing.summary := json_build_object('revision', (SELECT revision FROM @schema@.instance),
                                         'boot', (SELECT id FROM @schema@._boot_id));
    RETURN NEXT closing;
END
$$;
