-- Makes the state of copy $1, or gives one that was emptied to another table. An empty stream is no position.
INSERT INTO {{schema}}.outboxd_mirror (target, source, aggregate_type, created, named, stream, era)
VALUES ($1::oid, $2, $3, $4, $5, '', 0)
ON CONFLICT (target) DO UPDATE SET source = excluded.source, aggregate_type = excluded.aggregate_type
