-- The held changes of the copies $2, as `fresh` for link.sql.
fresh AS (
    SELECT h.mirror, h.aggregate_id, h.seq, h.tx, h.tx_size, h.stored_us,
           octet_length(h.image) + octet_length(h.shape) AS bytes
    FROM {{schema}}.outboxd_mirror_held h WHERE h.mirror = ANY ($2::integer[])
)
