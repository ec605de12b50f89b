-- Sets the cursor of copy $1.
INSERT INTO {{schema}}.outboxd_mirror (target, source, aggregate_type, stream, era, stream_seq)
VALUES ($1::oid, $2, $3, $4, $5, $6)
ON CONFLICT (target) DO UPDATE
    SET stream = excluded.stream, era = excluded.era, stream_seq = excluded.stream_seq, message_id = ''
