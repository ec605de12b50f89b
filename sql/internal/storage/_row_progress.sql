-- How far an aggregate's events have got, in the caller's snapshot: its highest number, whether any is
-- queued, and where and how long ago the last was stored (NULL if it was pruned, or never sent).
CREATE OR REPLACE FUNCTION @schema@._row_progress(aggregate_type text, aggregate_id text, OUT number bigint,
                                                  OUT queued boolean, OUT stream text, OUT era integer,
                                                  OUT stream_seq bigint, OUT age_ms bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
BEGIN
    SELECT greatest(c.last_seq, e.seq, (SELECT f.seq FROM @schema@.number_floor f WHERE f.ref = c.ref)),
           @schema@._first_queued(c.ref) IS NOT NULL, s.name, s.era, r.stream_seq,
           extract(epoch FROM clock_timestamp() - r.sent_at) * 1000
    INTO number, queued, stream, era, stream_seq, age_ms
    FROM @schema@._counter_of(_row_progress.aggregate_type, _row_progress.aggregate_id) c
    LEFT JOIN LATERAL (SELECT x.id, x.seq FROM @schema@.event x WHERE x.ref = c.ref ORDER BY x.seq DESC LIMIT 1) e ON true
    LEFT JOIN LATERAL @schema@._last_receipt(e.id) r ON true
    LEFT JOIN @schema@.stream s ON s.id = r.stream;
END
$$;
