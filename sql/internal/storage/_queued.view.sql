-- The first deliveries that are still to be made.
CREATE OR REPLACE VIEW @schema@._unsent AS
SELECT e.ref, e.seq, e.id AS event FROM @schema@.event e
WHERE e.skipped_at IS NULL
  AND (SELECT true FROM @schema@.receipt_batch b WHERE b.event_base = e.id & -128 AND b.members @> e.id LIMIT 1) IS NULL
  AND (SELECT true FROM @schema@.receipt r WHERE r.event = e.id LIMIT 1) IS NULL;

-- Those of a later generation.
CREATE OR REPLACE VIEW @schema@._resends AS SELECT ref, seq, event, generation, pos FROM @schema@.resend;

-- Both, at most one for each event. Look them up by (ref, seq); _next_queued and _all_queued find them without.
CREATE OR REPLACE VIEW @schema@._queued AS
SELECT * FROM @schema@._resends UNION ALL SELECT ref, seq, event, 0, event FROM @schema@._unsent;
