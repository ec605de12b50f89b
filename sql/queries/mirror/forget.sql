-- Forgets the state of copies that were dropped, and the position and numbers of the copies $1.
WITH dropped AS (
    DELETE FROM {{schema}}.outboxd_mirror m WHERE NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = m.target) RETURNING m.id
), emptied AS (
    UPDATE {{schema}}.outboxd_mirror m SET stream = '', stream_seq = 0, message_id = '', columns = NULL
    WHERE m.target::oid::bigint = ANY ($1::bigint[]) RETURNING m.id
), forgotten AS (
    SELECT id FROM dropped UNION ALL SELECT id FROM emptied
), held AS (
    DELETE FROM {{schema}}.outboxd_mirror_held WHERE EXISTS (SELECT FROM forgotten)
                                                 AND mirror = ANY (ARRAY(SELECT id FROM forgotten)))
DELETE FROM {{schema}}.outboxd_mirror_row WHERE EXISTS (SELECT FROM forgotten)
                                            AND mirror = ANY (ARRAY(SELECT id FROM forgotten))
