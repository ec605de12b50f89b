-- The first events with ids in (after, through], as many as a few milliseconds can delete, and whether
-- each is free to go as far as it alone is concerned. `floors` is indexed by stream id: consumers hold
-- what lies beyond, and NULL holds nothing. held_stream and held_seq are set if they hold the event.
-- Written to be inlined. Every lookup is by a whole key, so dead index entries cost nothing.
CREATE OR REPLACE FUNCTION @schema@._prune_window(after bigint, through bigint, expired timestamptz, cutoff timestamptz,
                                                  cap timestamptz, quiet timestamptz, held_since timestamptz,
                                                  floors bigint[], troubled smallint[])
RETURNS TABLE (id bigint, ref bigint, seq bigint, created_at timestamptz, bytes integer, free boolean,
               held_stream smallint, held_seq bigint)
LANGUAGE sql STABLE AS $$
    SELECT w.id, w.ref, w.seq, w.created_at, w.bytes,
           w.created_at < cutoff
               AND (r.mendable OR r.first_sent_at >= expired
                    OR (r.first_sent_at >= cap AND (r.unread IS NOT NULL OR w.created_at >= held_since))) IS NOT TRUE
               AND (r.first_sent_at IS NOT NULL OR w.skipped)
               AND (SELECT true FROM @schema@._resends q WHERE q.ref = w.ref AND q.seq = w.seq) IS NULL,
           CASE WHEN r.first_sent_at >= cap THEN r.unread[1]::smallint END,
           CASE WHEN r.first_sent_at >= cap THEN r.unread[2] END
    FROM (SELECT n.*, sum(n.bytes) OVER (ORDER BY n.id ROWS UNBOUNDED PRECEDING) - n.bytes AS bytes_before
          FROM (SELECT e.id, e.ref, e.seq, e.skipped_at IS NOT NULL AS skipped, coalesce(octet_length(e.payload), 0) AS bytes,
                       CASE WHEN @schema@._is_misdated(e.created_at) THEN least(e.created_at, @schema@._sent_before(e.ref, e.seq))
                            ELSE e.created_at END AS created_at
                FROM @schema@.event e WHERE e.id > after AND e.id <= through ORDER BY e.id LIMIT 500) n) w
    LEFT JOIN LATERAL (
        SELECT min(x.sent_at) AS first_sent_at, bool_or(x.sent_at >= quiet OR x.stream = ANY (troubled)) AS mendable,
               min(ARRAY[x.stream, x.stream_seq])
                   FILTER (WHERE NOT x.lost AND x.stream_seq > floors[x.stream]) AS unread
        FROM (SELECT y.stream, y.stream_seq, y.lost,
                     CASE WHEN @schema@._is_misdated(y.sent_at) THEN @schema@._sent_before(w.ref, w.seq)
                          ELSE y.sent_at END AS sent_at
              FROM @schema@._receipts_of(w.id) y) x) r ON true
    WHERE w.bytes_before < 2000000
$$;
