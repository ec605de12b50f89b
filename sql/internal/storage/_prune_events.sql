-- Deletes events that _prune_range has chosen and locked, with their receipts, and records what others
-- must still know of them. Returns what went; `capped` counts those that a holder still wanted.
CREATE OR REPLACE FUNCTION @schema@._prune_events(ids bigint[], floors bigint[]) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    held_since timestamptz := (SELECT min(h.since) FROM @schema@.named_hold h);
    batched @schema@.receipt[];
    unread bigint[];
    streams smallint[];
    stream_seqs bigint[];
    went record;
BEGIN
    -- Batches first, so that a receipt which another transaction is moving out of one is seen afterwards.
    batched := ARRAY(SELECT r FROM @schema@._take_from_batches(ids) r);
    WITH single AS (
        DELETE FROM @schema@.receipt r WHERE r.event = ANY (ids) RETURNING r.*
    ), gone AS (
        SELECT * FROM single UNION ALL SELECT * FROM unnest(batched)
    )
    SELECT ARRAY(SELECT g.event FROM gone g WHERE NOT g.lost AND g.stream_seq > floors[g.stream]),
           array_agg(top.stream), array_agg(top.stream_seq)
    INTO unread, streams, stream_seqs
    FROM (SELECT g.stream, max(g.stream_seq) AS stream_seq FROM gone g WHERE NOT g.lost GROUP BY 1) top;

    WITH gone AS (
        DELETE FROM @schema@.event e WHERE e.id = ANY (ids)
        RETURNING e.id, e.ref, e.seq, e.uncounted, e.txid, coalesce(octet_length(e.payload), 0) AS bytes,
                  -- A misdated event must not put outbox.pruned into the future.
                  CASE WHEN @schema@._is_misdated(e.created_at)
                       THEN (SELECT l.cutoff - interval '1 microsecond' FROM @schema@._prune_limits() l)
                       ELSE e.created_at END AS created_at
    ), raised AS (
        INSERT INTO @schema@.number_floor AS f SELECT g.ref, max(g.seq) FROM gone g WHERE g.uncounted GROUP BY 1
        ON CONFLICT (ref) DO UPDATE SET seq = greatest(f.seq, excluded.seq)
    )
    SELECT count(*) AS events, sum(g.bytes) AS payload_bytes, min(g.created_at) AS oldest, max(g.created_at) AS newest,
           count(*) FILTER (WHERE g.created_at >= held_since OR g.id IN (SELECT unnest(unread))) AS capped,
           array_agg(g.txid) AS txids
    INTO went FROM gone g;
    PERFORM @schema@._prune_sizes(went.txids);

    INSERT INTO @schema@.pruned AS p (through) VALUES (went.newest)
    ON CONFLICT (only_row) DO UPDATE SET through = greatest(p.through, excluded.through);
    INSERT INTO @schema@.prune_mark AS m
    SELECT t.stream, (SELECT s.era FROM @schema@.stream s WHERE s.id = t.stream), t.stream_seq
    FROM unnest(streams, stream_seqs) t (stream, stream_seq) WHERE t.stream IN (SELECT s.id FROM @schema@.stream s)
    ON CONFLICT (stream) DO UPDATE SET era = excluded.era,
        stream_seq = greatest(CASE WHEN m.era = excluded.era THEN m.stream_seq END, excluded.stream_seq);

    IF went.capped > 0 THEN
        PERFORM @schema@._prune_override(went.newest, streams, stream_seqs);
    END IF;
    RETURN json_build_object('events', went.events, 'payload_bytes', went.payload_bytes, 'capped', went.capped,
                             'oldest', @schema@._audit_time(went.oldest), 'newest', @schema@._audit_time(went.newest));
END
$$;
