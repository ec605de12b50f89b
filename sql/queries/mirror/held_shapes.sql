-- The shapes among the held changes of the copies $2, which are those of team $1.
SELECT DISTINCT h.mirror, h.shape FROM {{schema}}.outboxd_mirror_held h
WHERE h.mirror = ANY ($2::integer[]) AND $1::bigint IS NOT NULL
