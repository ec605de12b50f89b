-- Stores changes, as `fresh` for link.sql. The marker of an erased one (kinds 2 and 4) takes the place of its values.
given AS (
    SELECT * FROM unnest($2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::integer[], $7::integer[],
                         $8::smallint[], $9::text[], $10::text[], $11::bytea[], $12::bytea[], $13::bytea[], $14::bytea[])
), stored AS (
    INSERT INTO {{schema}}.outboxd_mirror_held AS h SELECT * FROM given
    ON CONFLICT (mirror, aggregate_id, seq, tx) DO UPDATE
        SET kind = excluded.kind, shape = excluded.shape, image = excluded.image, json_nulls = '', unchanged = ''
        WHERE excluded.kind IN (2, 4)
    RETURNING h.xmax = 0 AS is_new, h.mirror, h.aggregate_id, h.seq, h.tx, h.tx_size, h.stored_us,
              octet_length(h.image) + octet_length(h.shape) AS bytes
), fresh AS (
    SELECT * FROM stored WHERE is_new
)
