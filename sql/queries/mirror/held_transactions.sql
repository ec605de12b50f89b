-- Those of the transactions $2 that are held, and up to $4 other open ones after $3.
SELECT t.tx, t.blocker, t.state = 'open', true
FROM unnest($2::text[]) g (tx),
LATERAL (SELECT * FROM {{graph}}.outboxd_mirror_tx x WHERE x.team = $1 AND x.tx = g.tx COLLATE "C" LIMIT 1) t
UNION ALL
(SELECT t.tx, t.blocker, true, false FROM {{graph}}.outboxd_mirror_tx t
 WHERE t.team = $1 AND t.state = 'open' AND t.tx > $3 ORDER BY t.tx LIMIT $4)
