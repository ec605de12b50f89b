-- Deletes the transactions that were due, and the waits for them. Returns how many changes they had.
WITH gone AS (
    DELETE FROM {{graph}}.outboxd_mirror_tx t WHERE t.team = $1 AND t.state = 'due' RETURNING t.tx, t.seen
), ended AS (
    DELETE FROM {{graph}}.outboxd_mirror_wait w WHERE w.earlier = ANY (ARRAY(SELECT tx FROM gone)) AND w.team = $1
)
SELECT sum(seen) FROM gone
