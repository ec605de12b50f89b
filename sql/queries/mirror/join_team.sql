-- Gives the copies $2 to team $1. A mirror of another team can then no longer move their cursors.
UPDATE {{schema}}.outboxd_mirror m SET team = $1 WHERE m.id = ANY ($2::integer[])
