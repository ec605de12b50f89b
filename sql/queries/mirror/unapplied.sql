-- The places of those events of copy $1 that are newer than the last applied to their row.
SELECT g.place - 1
FROM unnest($2::text[], $3::integer[], $4::bigint[]) WITH ORDINALITY g (id, epoch, seq, place)
WHERE (SELECT (k.epoch, k.seq) >= (g.epoch, g.seq) FROM {{schema}}.outboxd_mirror_row k
       WHERE k.mirror = $1 AND k.aggregate_id = g.id COLLATE "C") IS NOT TRUE
