-- The count and checksum of what a range of a stream should hold, by the receipts. It gives up
-- after `most` receipts, and the checksum is then NULL.
CREATE OR REPLACE FUNCTION @schema@._verify_checksum(run uuid, stream smallint, first_seq bigint, last_seq bigint,
                                                     most integer, OUT count bigint, OUT checksum bytea)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ @plan_nested_loops@ AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
    only_type text := scope.aggregate_type;
    only_id text := scope.aggregate_id;
BEGIN
    -- The outer join keeps the receipts' order. Another order could only cost a closer look.
    SELECT count(e.id), CASE WHEN count(*) < most THEN sha256(coalesce(string_agg(@schema@._verify_record(
               r.stream_seq, e.event_id, r.generation, e.seq, e.created_at, e.aggregate_type, e.aggregate_id,
               CASE WHEN e.marker IS NULL THEN e.event_type
                    WHEN e.skipped_at IS NULL THEN 'outbox.redacted' ELSE 'outbox.skipped' END,
               CASE WHEN e.marker IS NULL THEN e.content_type END, CASE WHEN e.marker IS NULL THEN e.headers END,
               coalesce(e.marker, e.payload)), '') FILTER (WHERE e.id IS NOT NULL), '')) END
    INTO count, checksum
    FROM @schema@._first_receipts(stream, first_seq, last_seq, most) r
    LEFT JOIN LATERAL (SELECT * FROM @schema@.event x
                       WHERE x.id = r.event AND (only_type IS NULL OR x.aggregate_type = only_type)
                         AND (only_id IS NULL OR x.aggregate_id = only_id) OFFSET 0) e ON true;
END
$$;
