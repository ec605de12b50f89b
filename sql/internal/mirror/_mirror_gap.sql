-- Judges the holes that a mirror met in a stream, each from firsts[i] to lasts[i], for tables whose copies stand at
-- these positions. Returns the place, from 0, of each table that they may have harmed.
-- `needed`: one held a row's newest event, which is not coming again. Older events do not matter, as each carries the
-- whole row. Otherwise pruning has taken the records that would tell.
-- A copy that starts afresh needs nothing from before the last complete backfill.
CREATE OR REPLACE FUNCTION @schema@._mirror_gap(stream text, types text[], positions bigint[], firsts bigint[], lasts bigint[])
RETURNS TABLE (place bigint, needed boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
@plan_by_index@ SET enable_hashjoin = off SET enable_mergejoin = off AS $$
    WITH own AS (
        SELECT s.id FROM @schema@.stream s WHERE s.name = _mirror_gap.stream
    ), copy AS MATERIALIZED (
        SELECT g.place, g.position, f.fresh, greatest(
                   (SELECT t.since FROM @schema@.tracked t WHERE t.aggregate_type = g.type),
                   (SELECT t.since FROM @schema@.captured t WHERE t.aggregate_type = g.type),
                   (SELECT b.started_at FROM @schema@.backfill b
                    WHERE f.fresh AND b.aggregate_type = g.type AND b.finished_at IS NOT NULL)) AS since
        FROM unnest(types, positions) WITH ORDINALITY g (type, position, place),
             LATERAL (SELECT g.position = 0 AND firsts[1] = 1) f (fresh)
    ), listed AS MATERIALIZED (
        SELECT array_agg(c.since ORDER BY c.place) AS since, array_agg(c.fresh ORDER BY c.place) AS fresh FROM copy c
    ), harmed AS (
        SELECT e.place FROM unnest(firsts, lasts) hole (first, last)
        CROSS JOIN own CROSS JOIN @schema@._receipts_between(own.id, hole.first, hole.last) r,
        LATERAL (SELECT x.id, x.ref, x.seq, x.created_at, x.event_type, array_position(types, x.aggregate_type COLLATE "C") AS place
                 FROM @schema@.event x WHERE x.id = r.event LIMIT 1) e, listed l
        WHERE r.stream_seq > positions[e.place] AND e.created_at >= l.since[e.place]
          AND NOT (l.fresh[e.place] AND e.event_type = 'deleted')
          AND (SELECT max(x.seq) FROM @schema@.event x WHERE x.ref = e.ref) = e.seq
          AND (@schema@._last_receipt(e.id)).generation = r.generation
          AND @schema@._first_queued(e.ref) IS NULL
    )
    SELECT c.place - 1, c.place = ANY (h.places) FROM copy c, (SELECT ARRAY(SELECT DISTINCT place FROM harmed)) h (places)
    WHERE c.place = ANY (h.places)
       OR c.position < lasts[1] AND (SELECT p.through FROM @schema@.pruned p) >= c.since
          AND (SELECT count(*) FROM own, @schema@._receipts_between(own.id, firsts[1], lasts[1])) <= lasts[1] - firsts[1]
$$;
