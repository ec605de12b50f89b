-- The events that the broker rejected. Each blocks its aggregate until retry or skip. Cheap to read at any size.
CREATE OR REPLACE VIEW @schema@.parked AS
SELECT e.event_id, e.aggregate_type, e.aggregate_id, a.seq AS aggregate_seq, e.event_type, e.created_at,
       a.since AS parked_at, a.reason AS last_error
FROM @schema@._isolated a,
LATERAL (SELECT * FROM @schema@.event x WHERE x.ref = a.ref AND x.seq = a.seq LIMIT 1) e
WHERE a.parked;
