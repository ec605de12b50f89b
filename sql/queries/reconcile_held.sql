-- For each aggregate of $2, in order: whether the mirror of copy $1 holds a change of it back.
SELECT (SELECT true FROM {{schema}}.outboxd_mirror_held h WHERE h.mirror = $1 AND h.aggregate_id = g.id COLLATE "C" LIMIT 1)
FROM unnest($2::text[]) WITH ORDINALITY g (id, place) ORDER BY g.place
