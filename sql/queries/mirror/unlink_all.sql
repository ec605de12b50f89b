-- Deletes the transactions and waits of team $1, whose copies here are $2, and of teams that are no more.
WITH other AS (
    SELECT m.team FROM {{schema}}.outboxd_mirror m WHERE m.id <> ALL ($2::integer[]) AND m.team <> $1
), waits AS (
    DELETE FROM {{schema}}.outboxd_mirror_wait w WHERE w.team <> ALL (ARRAY(SELECT team FROM other))
)
DELETE FROM {{schema}}.outboxd_mirror_tx t WHERE t.team <> ALL (ARRAY(SELECT team FROM other))
