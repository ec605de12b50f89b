-- Counts the changes `fresh` to their transactions, and has each wait for that of the change before it in its row.
-- Returns how many there were.
WITH {{fresh}}, counted AS (
    INSERT INTO {{graph}}.outboxd_mirror_tx AS t (team, tx, seen, bytes, stored_us, state)
    SELECT $1, f.tx, count(*), max(f.bytes), min(f.stored_us),
           CASE WHEN count(*) + coalesce((SELECT x.seen FROM {{graph}}.outboxd_mirror_tx x
                                          WHERE x.team = $1 AND x.tx = f.tx), 0) >= max(f.tx_size)
                THEN 'whole' ELSE 'open' END
    FROM fresh f GROUP BY f.tx
    ON CONFLICT (team, tx) DO UPDATE
        SET seen = t.seen + excluded.seen, bytes = greatest(t.bytes, excluded.bytes),
            state = CASE WHEN t.state = 'open' THEN excluded.state ELSE t.state END
), linked AS (
    INSERT INTO {{graph}}.outboxd_mirror_wait (team, earlier, later)
    SELECT DISTINCT $1::bigint, e.earlier, f.tx
    FROM (SELECT f.*, lag(f.tx) OVER w AS among_fresh, lag(f.seq) OVER w AS seq_before
          FROM fresh f WINDOW w AS (PARTITION BY f.mirror, f.aggregate_id ORDER BY f.seq)) f,
    -- The search passes over the rows that this statement adds, so it is made only where it can find a nearer one.
    LATERAL (VALUES (f.among_fresh), (CASE WHEN f.seq_before IS DISTINCT FROM f.seq - 1 THEN (
        SELECT h.tx FROM {{schema}}.outboxd_mirror_held h
        WHERE h.mirror = f.mirror AND h.aggregate_id = f.aggregate_id AND h.seq < f.seq
        ORDER BY h.seq DESC LIMIT 1) END)) e (earlier)
    WHERE e.earlier <> f.tx
    ON CONFLICT DO NOTHING
)
SELECT count(*) FROM fresh
