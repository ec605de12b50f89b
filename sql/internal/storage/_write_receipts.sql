-- Gives acknowledged deliveries their receipts, unless they have them or are pruned. Returns how many events had none.
-- `refs` are their aggregates, or NULL to have them looked up.
CREATE OR REPLACE FUNCTION @schema@._write_receipts(stream smallint, events bigint[], generations integer[],
                                                    epochs integer[], stream_seqs bigint[], refs bigint[]) RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ @plan_nested_loops@ AS $$
DECLARE
    -- Fewer receipts take less room in rows of their own, and leave a lookup fewer batches to go through.
    smallest_batch constant integer := 4;
    had int8multirange := '{}';
    mask bigint;
    pruned_through bigint;
    written bigint := 0;
BEGIN
    IF 0 = ANY (generations) THEN
        mask := @schema@._lock_receipts(coalesce(refs, ARRAY(SELECT e.ref FROM @schema@.event e WHERE e.id = ANY (events))));
        -- No more of each block than it must, since isolated aggregates bring one event from each of many.
        SELECT coalesce(range_agg(run), '{}') INTO had
        FROM (SELECT min(id), max(id) FROM unnest(events) id GROUP BY id & -128) block (first, last),
        LATERAL (SELECT unnest(r.ids) FROM @schema@._receipted_between(block.first, block.last, mask) r) found (run);
        -- Read afterwards, so that it covers every event whose receipt had gone.
        pruned_through := coalesce((SELECT f.passed FROM @schema@.prune_front f), 0);

        WITH batches AS MATERIALIZED (
            SELECT n.event & -128 AS event_base, n.stream_seq & -256 AS seq_base, n.epoch, count(*) AS size,
                   count(*) >= smallest_batch AND min(n.stream_seq) > 0 AS packed, min(n.event) AS first, max(n.event) AS last,
                   array_agg((n.event & 127)::smallint) AS events, array_agg((n.stream_seq & 255)::smallint) AS stream_seqs
            FROM (SELECT DISTINCT ON (m.event) m.*
                  FROM (SELECT unnest(events), unnest(generations), unnest(epochs), unnest(stream_seqs))
                       m (event, generation, epoch, stream_seq)
                  WHERE m.generation = 0 AND NOT had @> m.event
                    AND (m.event > pruned_through OR (SELECT true FROM @schema@.event e WHERE e.id = m.event))
                  ORDER BY m.event, m.stream_seq) n
            GROUP BY 1, 2, 3
        ), packed AS (
            INSERT INTO @schema@.receipt_batch
            SELECT b.event_base, b.seq_base, now(), mask, b.epoch, _write_receipts.stream, b.first & 127,
                   CASE WHEN b.last - b.first + 1 = b.size THEN int8multirange(int8range(b.first, b.last + 1))
                        ELSE (SELECT range_agg(int8range(b.event_base + e, b.event_base + e + 1)) FROM unnest(b.events) e) END,
                   b.events, b.stream_seqs
            FROM batches b WHERE b.packed
        ), single AS (
            INSERT INTO @schema@.receipt (event, stream_seq, sent_at, generation, epoch, stream)
            SELECT b.event_base + unnest(b.events), b.seq_base + unnest(b.stream_seqs), now(), 0, b.epoch,
                   _write_receipts.stream
            FROM batches b WHERE NOT b.packed
        )
        SELECT coalesce(sum(b.size), 0) INTO written FROM batches b;
    END IF;

    IF written < cardinality(events) THEN
        INSERT INTO @schema@.receipt AS r (event, stream_seq, sent_at, generation, epoch, stream)
        SELECT DISTINCT ON (m.event, m.generation) m.event, m.stream_seq, now(), m.generation, m.epoch, _write_receipts.stream
        FROM unnest(events, generations, epochs, stream_seqs) m (event, generation, epoch, stream_seq)
        WHERE (m.generation > 0 OR had @> m.event) AND (SELECT true FROM @schema@.event e WHERE e.id = m.event)
          AND (SELECT x.stream_seq = 0 FROM @schema@._receipts x
               WHERE x.event = m.event AND x.generation = m.generation) IS NOT FALSE
        ORDER BY m.event, m.generation, m.stream_seq
        ON CONFLICT (event, generation) DO UPDATE SET stream_seq = excluded.stream_seq WHERE r.stream_seq = 0;
    END IF;
    RETURN written;
END
$$;
