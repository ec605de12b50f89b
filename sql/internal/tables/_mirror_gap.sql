-- Judges the holes that a mirror met in a stream, each from firsts[i] to lasts[i].
-- 'needed': one held a row's newest event, which is not coming again. Older events do not matter, as
-- each carries the whole row. 'unknown': pruning has taken the records that would tell. Else 'harmless'.
-- A `fresh` mirror needs nothing from before the last complete backfill.
CREATE OR REPLACE FUNCTION @schema@._mirror_gap(rel regclass, stream text, firsts bigint[], lasts bigint[], fresh boolean)
RETURNS text LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
@plan_by_index@ SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    entry @schema@.tracked := @schema@._tracked_table(rel);
    own_stream smallint := (SELECT s.id FROM @schema@.stream s WHERE s.name = _mirror_gap.stream);
    since timestamptz := greatest(entry.since, (
        SELECT b.started_at FROM @schema@.backfill b
        WHERE fresh AND b.aggregate_type = entry.aggregate_type AND b.finished_at IS NOT NULL));
BEGIN
    IF EXISTS (SELECT FROM unnest(firsts, lasts) hole (first, last)
               CROSS JOIN @schema@._receipts_between(own_stream, hole.first, hole.last) r,
               LATERAL (SELECT * FROM @schema@.event x WHERE x.id = r.event LIMIT 1) e
               WHERE e.aggregate_type = entry.aggregate_type AND e.created_at >= since
                 AND NOT (fresh AND e.event_type = 'deleted')
                 AND (SELECT max(x.seq) FROM @schema@.event x WHERE x.ref = e.ref) = e.seq
                 AND (@schema@._last_receipt(e.id)).generation = r.generation
                 AND @schema@._first_queued(e.ref) IS NULL) THEN
        RETURN 'needed';
    ELSIF (SELECT p.through FROM @schema@.pruned p) >= since
          AND (SELECT count(*) FROM @schema@._receipts_between(own_stream, firsts[1], lasts[1]))
              <= lasts[1] - firsts[1] THEN
        RETURN 'unknown';
    END IF;
    RETURN 'harmless';
END
$$;
