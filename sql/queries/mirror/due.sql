-- Opens a cursor on the changes of the copies $2 that are due.
DECLARE due NO SCROLL CURSOR FOR
SELECT h.* FROM {{graph}}.outboxd_mirror_tx t,
LATERAL (SELECT * FROM {{schema}}.outboxd_mirror_held x WHERE x.tx = t.tx OFFSET 0) h
WHERE t.team = $1 AND t.state = 'due' AND h.mirror = ANY ($2::integer[])
ORDER BY h.mirror, h.aggregate_id, h.epoch, h.seq
