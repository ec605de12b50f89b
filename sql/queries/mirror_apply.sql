-- Applies a batch and moves the cursor, or does neither: if another mirror has moved it, or the copy's
-- columns have changed. Only a key's newest event counts, and only if it is newer than the last applied.
WITH moved AS (
    UPDATE {{schema}}.outboxd_mirror m SET stream_seq = $8, message_id = $9
    WHERE m.id = $6 AND m.stream_seq = $7
      AND $10 = (SELECT string_agg(a.attname || ' ' || a.atttypid, ',' ORDER BY a.attnum) FROM pg_attribute a
                 WHERE a.attrelid = m.target AND a.attnum > 0 AND NOT a.attisdropped)
    RETURNING m.id
), given AS (
    SELECT DISTINCT ON (g.id COLLATE "C") g.id COLLATE "C" AS id, g.epoch, g.seq, g.deleted, g.cells
    FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::smallint[], $5::text[]) g (id, epoch, seq, deleted, cells)
    ORDER BY g.id COLLATE "C", g.epoch DESC, g.seq DESC
), newer AS (
    INSERT INTO {{schema}}.outboxd_mirror_row AS known (seq, epoch, mirror, aggregate_id)
    SELECT g.seq, g.epoch, (SELECT id FROM moved), g.id FROM given g WHERE EXISTS (SELECT FROM moved)
    ON CONFLICT (mirror, aggregate_id) DO UPDATE SET seq = excluded.seq, epoch = excluded.epoch
        WHERE (excluded.epoch, excluded.seq) > (known.epoch, known.seq)
    RETURNING known.aggregate_id
), change AS MATERIALIZED (
    -- IS TRUE keeps this a hashed lookup, whatever the planner expects of the sizes.
    SELECT g.deleted = 1 AS deleted, g.cells::text[] AS cell FROM given g
    WHERE (g.id IN (SELECT aggregate_id FROM newer)) IS TRUE
), removed AS (
    DELETE FROM {{table}} r USING change c WHERE c.deleted AND {{same_key}}
), written AS (
    INSERT INTO {{table}} AS r ({{columns}}) OVERRIDING SYSTEM VALUE
    SELECT {{values}} FROM change c WHERE NOT c.deleted
    ON CONFLICT ({{key}}) DO {{on_conflict}}
)
SELECT (SELECT count(*) FROM moved), (SELECT count(*) FROM change)
