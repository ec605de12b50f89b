-- Keeps what a mirror says of itself and its copies. See service/tables/mirror/report.c.
CREATE OR REPLACE FUNCTION @schema@._mirror_report(report jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    copies @schema@.mirrored[] := ARRAY(SELECT c FROM jsonb_populate_recordset(NULL::@schema@.mirrored, report -> 'copies') c);
BEGIN
    -- A copy that was dropped and made again.
    DELETE FROM @schema@.mirrored m USING unnest(copies) c
    WHERE m.aggregate_type = c.aggregate_type AND m.target = c.target AND m.copy <> c.copy;
    INSERT INTO @schema@.mirrored (copy, aggregate_type, target, stream, stream_seq, state, seen_at, held, held_since, problem,
                                   doubt, doubted_at)
    SELECT c.copy, c.aggregate_type, c.target, c.stream, c.stream_seq, report ->> 'state', now(), (report ->> 'held')::bigint,
           to_timestamp(nullif((report ->> 'held_since_us')::bigint, 0) / 1e6), report ->> 'problem', unknown.*
    FROM unnest(copies) c LEFT JOIN LATERAL (
        -- A copy that has read something and is not on record may be newer than the backup that this database is from.
        SELECT 'the database may have gone back in time to before it knew the copy', clock_timestamp()
        FROM @schema@.instance i WHERE i.epoch > 1 AND c.stream_seq > 0
        UNION ALL
        SELECT 'an event of its table was skipped before the copy was made', clock_timestamp()
        FROM @schema@.unmarked_skip s WHERE s.aggregate_type = c.aggregate_type
        LIMIT 1) unknown ON true
    ORDER BY c.copy
    ON CONFLICT (copy) DO UPDATE
        SET (aggregate_type, target, stream, stream_seq, state, seen_at, held, held_since, problem) =
            (excluded.aggregate_type, excluded.target, excluded.stream, excluded.stream_seq, excluded.state,
             excluded.seen_at, excluded.held, excluded.held_since, excluded.problem);
    -- A mirror goes on while the outbox's synchronous standby is away.
    PERFORM set_config('synchronous_commit', 'local', true);
END
$$;
