-- Deletes the changes of the copies $2 that were due. The sum keeps the planner off the primary key.
DELETE FROM {{schema}}.outboxd_mirror_held h
WHERE h.tx = ANY (ARRAY(SELECT t.tx FROM {{graph}}.outboxd_mirror_tx t WHERE t.team = $1 AND t.state = 'due'))
  AND h.mirror + 0 = ANY ($2::integer[])
