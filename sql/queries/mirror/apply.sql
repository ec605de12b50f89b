-- Applies one change to each of some rows of copy $5, where it is newer than the last applied.
-- Returns whether the copy is still as it was described, how many counted, and the first column that would round.
WITH given AS (
    SELECT g.id COLLATE "C" AS id, g.epoch, g.seq, g.cells
    FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::text[]) g (id, epoch, seq, cells)
), newer AS (
    INSERT INTO {{schema}}.outboxd_mirror_row AS known (seq, epoch, mirror, aggregate_id)
    SELECT g.seq, g.epoch, $5, g.id FROM given g
    ON CONFLICT (mirror, aggregate_id) DO UPDATE SET seq = excluded.seq, epoch = excluded.epoch
        WHERE (excluded.epoch, excluded.seq) > (known.epoch, known.seq)
    RETURNING known.aggregate_id
), change AS MATERIALIZED (
    -- IS TRUE keeps this a hashed lookup, whatever the planner expects of the sizes.
    SELECT g.cells::text[] AS cell FROM given g WHERE (g.id IN (SELECT aggregate_id FROM newer)) IS TRUE
), written AS (
    {{write}}
)
SELECT (SELECT {{layout}} FROM (SELECT $6::oid) own (oid)) = $7, count(*), min({{rounded}}) FROM change c
