-- Marks the holders that retention_max has just overridden, given the newest event and the highest
-- sequences that went. Each goes on record once, until it has caught up.
CREATE OR REPLACE FUNCTION @schema@._prune_override(newest timestamptz, streams smallint[], stream_seqs bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    holder record;
BEGIN
    PERFORM @schema@._consumers_lock();
    FOR holder IN
        WITH holds AS (
            UPDATE @schema@.named_hold h SET capped = true WHERE h.since <= newest AND NOT h.capped RETURNING h.name
        ), behind AS (
            SELECT c.stream, c.name, c.capped_seq <= c.cleared_seq AS is_new,
                   stream_seqs[array_position(streams, c.stream)] AS went
            FROM @schema@.consumer_hold c WHERE c.setting = @schema@._get_setting('hold_consumers')
        ), consumers AS (
            UPDATE @schema@.consumer_hold c SET capped_seq = b.went FROM behind b
            WHERE c.stream = b.stream AND c.name = b.name AND b.went > greatest(c.cleared_seq, c.capped_seq)
            RETURNING c.name, b.is_new
        )
        SELECT 'hold' AS kind, h.name FROM holds h
        UNION ALL
        SELECT 'consumer', c.name FROM consumers c WHERE c.is_new
    LOOP
        PERFORM @schema@._write_journal('retention_capped', NULL, to_jsonb(holder));
    END LOOP;
END
$$;
