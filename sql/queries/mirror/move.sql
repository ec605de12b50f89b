-- Moves the cursors of the copies $2 from $3 to $4, and counts those that no other mirror has moved or taken.
WITH moved AS (
    UPDATE {{schema}}.outboxd_mirror m SET stream_seq = g.last, message_id = g.message_id
    FROM unnest($2::integer[], $3::bigint[], $4::bigint[], $5::text[]) g (id, after, last, message_id)
    WHERE m.id = g.id AND m.stream_seq = g.after AND m.team = $1 RETURNING m.id)
SELECT count(*) FROM moved
