-- Makes due what can go now that the transactions $2 have changed, or with $3 any.
-- All that was held before could not go, so only those and the ones that wait for them are looked at.
-- Returns how many are due, and the size of their largest change.
WITH RECURSIVE looked (tx) AS (
    SELECT t.tx FROM (SELECT unnest($2::text[]) COLLATE "C"
                      UNION ALL SELECT x.tx FROM {{graph}}.outboxd_mirror_tx x WHERE $3 AND x.team = $1) t (tx)
    WHERE (SELECT x.state FROM {{graph}}.outboxd_mirror_tx x WHERE x.team = $1 AND x.tx = t.tx) = 'whole'
    UNION
    SELECT w.later FROM looked l,
    LATERAL (SELECT x.later FROM {{graph}}.outboxd_mirror_wait x WHERE x.earlier = l.tx AND x.team = $1 OFFSET 0) w
    WHERE (SELECT x.state FROM {{graph}}.outboxd_mirror_tx x WHERE x.team = $1 AND x.tx = w.later) = 'whole'
), blocked (tx) AS (
    -- Those that wait for one that is not looked at. A grouping cannot become quadratic, as NOT IN can.
    SELECT unnest(array_agg(e.later))
    FROM (SELECT w.earlier, l.tx FROM looked l,
          LATERAL (SELECT x.earlier FROM {{graph}}.outboxd_mirror_wait x WHERE x.later = l.tx AND x.team = $1 OFFSET 0) w
          UNION ALL
          SELECT l.tx, NULL FROM looked l) e (earlier, later)
    GROUP BY e.earlier HAVING count(e.later) = count(*)
    UNION
    SELECT w.later FROM blocked b,
    LATERAL (SELECT x.later FROM {{graph}}.outboxd_mirror_wait x WHERE x.earlier = b.tx AND x.team = $1 OFFSET 0) w
    WHERE (SELECT x.state FROM {{graph}}.outboxd_mirror_tx x WHERE x.team = $1 AND x.tx = w.later) = 'whole'
), due AS (
    UPDATE {{graph}}.outboxd_mirror_tx t SET state = 'due'
    WHERE t.team = $1 AND t.tx = ANY (ARRAY(SELECT tx FROM looked EXCEPT SELECT tx FROM blocked))
    RETURNING t.bytes
)
SELECT count(*), max(bytes) FROM due
