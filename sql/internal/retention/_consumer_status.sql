-- The entries of retention_status for consumers: those in trouble, then the slowest of each stream, 256 in all.
-- `since` is the created_at of the first event that each needs.
CREATE OR REPLACE FUNCTION @schema@._consumer_status() RETURNS TABLE (name text, since timestamptz, capped boolean,
                                                                      more jsonb)
LANGUAGE sql STABLE AS $$
    SELECT c.name, (SELECT e.created_at FROM @schema@.event e WHERE e.id = needed.event), c.capped_seq > c.cleared_seq,
           jsonb_build_object(
               'stream', s.name, 'stream_seq', c.stream_seq, 'problem', c.problem, 'denied', c.denied,
               'lag_messages', CASE WHEN c.problem IS NULL THEN c.backlog END,
               'lag_seconds', CASE WHEN c.missed OR (c.problem IS NULL AND c.backlog > 0)
                                   THEN coalesce(@schema@._seconds_since(needed.sent_at), 0)
                                   WHEN c.problem IS NULL THEN 0 END,
               'missed', c.missed OR c.lost, 'lost', c.lost,
               'command', CASE WHEN c.missed THEN 'outboxd replay --consumer ' || c.word
                               WHEN c.lost THEN 'outboxd prune --accept-missed ' || c.word END)
    FROM (SELECT h.*, CASE WHEN h.name COLLATE "C" ~ '^[A-Za-z0-9_][A-Za-z0-9_%-]*$' THEN h.name
                           ELSE '''' || replace(h.name, '''', E'''\\''''') || '''' END AS word
          FROM @schema@.consumer_hold h WHERE h.setting = (SELECT @schema@._get_setting('hold_consumers'))
          ORDER BY h.missed OR h.lost OR h.problem IS NOT NULL DESC,
                   row_number() OVER (PARTITION BY h.stream ORDER BY h.cleared_seq, h.name), h.stream
          LIMIT 256) c
    JOIN @schema@.stream s ON s.id = c.stream
    LEFT JOIN @schema@.prune_mark m ON m.stream = c.stream AND m.era = s.era
    LEFT JOIN LATERAL @schema@._first_receipts(
        c.stream, greatest(c.cleared_seq, CASE WHEN NOT c.missed THEN m.stream_seq END) + 1, @highest@, 1) needed ON true
$$;
