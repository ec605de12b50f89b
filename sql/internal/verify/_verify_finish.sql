-- Records what a run found in the given streams, and returns how many findings are open in all. It closes only
-- earlier findings that it has looked for again. For each stream it is told:
--   first_seqs   its first sequence; the waivers of messages before that are dropped
--   start_seqs   where the run's scope began
--   unchecked    how many deliveries were left unchecked, or -1 if the stream was read
CREATE OR REPLACE FUNCTION @schema@._verify_finish(run uuid, verified bigint, streams smallint[], first_seqs bigint[],
                                                   start_seqs bigint[], unchecked bigint[]) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
    all_aggregates boolean := scope.aggregate_type IS NULL;
    any_found boolean;
    checked record;
BEGIN
    INSERT INTO @schema@.finding
    SELECT DISTINCT ON (1, 2, 3, 4) s.stream, coalesce(s.stream_seq, 0), s.event_id, s.kind, s.generation, s.seq,
           s.aggregate_type, s.aggregate_id, scope.id, now()
    FROM @schema@.suspect s WHERE s.run = scope.id AND s.kind IS NOT NULL ORDER BY 1, 2, 3, 4
    ON CONFLICT ON CONSTRAINT finding_pkey DO UPDATE SET run = excluded.run, found_at = excluded.found_at;
    any_found := FOUND;

    FOR checked IN SELECT * FROM unnest(streams, first_seqs, start_seqs, unchecked)
                                 c (stream, first_seq, start_seq, unchecked) LOOP
        DELETE FROM @schema@.waiver w WHERE w.stream = checked.stream AND w.stream_seq < checked.first_seq;
        IF checked.unchecked >= 0 THEN
            -- A work queue cannot be compared, but what lies before its front has been consumed.
            DELETE FROM @schema@.unerased u
            WHERE u.stream = checked.stream AND u.stream_seq BETWEEN 1 AND checked.first_seq - 1;
            INSERT INTO @schema@.unverified AS u
            SELECT checked.stream, checked.start_seq, checked.unchecked WHERE all_aggregates
            ON CONFLICT (stream) DO UPDATE SET start_seq = least(u.start_seq, excluded.start_seq),
                                               unchecked = greatest(u.unchecked, excluded.unchecked);
            CONTINUE;
        END IF;
        DELETE FROM @schema@.unverified u
        WHERE all_aggregates AND u.stream = checked.stream AND u.start_seq >= checked.start_seq;
        DELETE FROM @schema@.finding f
        WHERE f.stream = checked.stream AND f.run <> scope.id AND f.found_at <= scope.started_at
          AND @schema@._verify_covers_finding(scope, checked.start_seq, f);
        DELETE FROM @schema@.unerased u
        WHERE scope.since IS NULL AND u.stream = checked.stream AND u.noted_at < scope.started_at
          AND (all_aggregates OR @schema@._verify_covers(scope, u.aggregate_type, u.aggregate_id))
          AND (u.event_id IN (SELECT f.event_id FROM @schema@.finding f
                              WHERE f.stream = checked.stream AND f.kind = 'unerased')) IS FALSE;
    END LOOP;

    -- A run on some aggregates says nothing of the rest, so it does not count as the last one.
    INSERT INTO @schema@.verify_result AS r (finished_at, ok, findings, unchecked, verified, since)
    SELECT now(), false, 0, 0, _verify_finish.verified, scope.since WHERE all_aggregates OR any_found
    ON CONFLICT (only_row) DO UPDATE
    SET finished_at = excluded.finished_at, verified = excluded.verified, since = excluded.since,
        unlisted = CASE WHEN scope.since IS NULL AND -1 = ALL (_verify_finish.unchecked)
                             AND cardinality(streams) = (SELECT count(*) FROM @schema@.stream) THEN 0 ELSE r.unlisted END
    WHERE all_aggregates;
    RETURN @schema@._verify_recount();
END
$$;
