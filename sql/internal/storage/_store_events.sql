-- What _store_event does, for many JSON events at once, in the order of the arrays. An aggregate may come several times.
-- `aggregate_types` and `event_types` may have one element that stands for all. A missing event id is made up.
--
-- With `txids` the events are those of another database's transactions, and get no default headers. Such a transaction
-- may be stored by several calls, which must commit together.
CREATE OR REPLACE FUNCTION @schema@._store_events(aggregate_types text[], aggregate_ids text[], event_types text[],
                                                  payloads text[], event_ids uuid[] DEFAULT NULL,
                                                  txids bigint[] DEFAULT NULL)
RETURNS void LANGUAGE plpgsql
@plan_by_index@ SET enable_nestloop = off SET enable_mergejoin = off SET work_mem = '64MB'
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    tick constant interval := '1 microsecond';
    own_xact xid8;
    own_txid bigint;
    own_headers jsonb;
    prefix text;
    refs bigint[];
    seqs bigint[];
    times timestamptz[];
    earlier text;
    first_pos bigint;
    last_pos bigint;
    ignored boolean;
BEGIN
    IF coalesce(cardinality(aggregate_ids), 0) = 0 THEN
        RETURN;
    END IF;
    ignored := @schema@._keep_in_step();
    own_xact := pg_current_xact_id();
    IF txids IS NULL THEN
        own_txid := @schema@._own_txid();
        own_headers := @schema@._with_default_headers(NULL);
        earlier := @schema@._counted_events();
    END IF;

    WITH given AS (
        SELECT g.place, g.type, g.id, count(*) OVER later - 1 AS behind
        FROM (SELECT generate_series(1, cardinality(aggregate_ids)), unnest(aggregate_ids) COLLATE "C",
                     unnest(aggregate_types) COLLATE "C") u (place, id, type),
        LATERAL (SELECT u.place, coalesce(u.type, aggregate_types[1] COLLATE "C") AS type, u.id) g
        WINDOW later AS (PARTITION BY g.type, g.id ORDER BY g.place DESC ROWS UNBOUNDED PRECEDING)
    ), counted AS (
        -- In the order of the keys, so that two calls cannot deadlock. This counts every event, so burst stays below 32.
        INSERT INTO @schema@.counter AS c (last_seq, xact, burst, last_at, aggregate_type, aggregate_id)
        SELECT count(*), own_xact, least(count(*), 31), clock_timestamp() + (count(*) - 1) * tick, g.type, g.id
        FROM given g GROUP BY g.type, g.id ORDER BY g.type, g.id
        ON CONFLICT ON CONSTRAINT counter_pkey DO UPDATE
            SET last_seq = excluded.last_seq + CASE WHEN c.burst < 32 THEN c.last_seq
                                                    ELSE @schema@._last_number(c.ref, c.last_seq) END,
                xact = own_xact,
                burst = least(excluded.burst + CASE WHEN c.xact = own_xact THEN c.burst ELSE 0 END, 31),
                last_at = (excluded.last_seq - 1) * tick + greatest(
                    @schema@._time_after(c.last_at), CASE WHEN c.burst >= 32 THEN @schema@._next_time(c.ref) END)
        RETURNING c.ref, c.last_seq, c.last_at, c.aggregate_type, c.aggregate_id
    )
    SELECT array_agg(n.ref), array_agg(n.seq), array_agg(n.at) INTO refs, seqs, times
    FROM (SELECT c.ref, c.last_seq - g.behind AS seq, c.last_at - g.behind * tick AS at
          FROM given g JOIN counted c ON (c.aggregate_type, c.aggregate_id) = (g.type, g.id) ORDER BY g.place) n;

    -- 90 random bits for the batch, so that its ids fill a few pages of their index, not one page each.
    prefix := left(gen_random_uuid()::text, 28);
    WITH stored AS (
        INSERT INTO @schema@.event AS e (id, ref, seq, created_at, event_id, given_id, aggregate_type, aggregate_id,
                                         event_type, payload, headers, txid)
        SELECT nextval('@schema@.position'), g.ref, g.seq, g.at,
               coalesce(g.event_id, (prefix || to_hex(268435456 + g.place))::uuid), g.event_id IS NOT NULL,
               coalesce(g.type, aggregate_types[1]), g.id, coalesce(g.event_type, event_types[1]),
               convert_to(g.payload, 'UTF8'), own_headers, coalesce(g.txid, own_txid)
        FROM (SELECT generate_series(1, cardinality(refs)), unnest(refs), unnest(seqs), unnest(times), unnest(event_ids),
                     unnest(aggregate_types), unnest(aggregate_ids), unnest(event_types), unnest(payloads), unnest(txids))
             g (place, ref, seq, at, event_id, type, id, event_type, payload, txid)
        RETURNING e.id, e.txid
    ), sized AS (
        INSERT INTO @schema@.transaction_size (txid, size, first_id, last_id)
        SELECT g.txid, g.added + coalesce((g.top).size, 0), coalesce((g.top).first_id, g.first_id), g.last_id
        FROM (SELECT s.txid, count(*) AS added, min(s.id) AS first_id, max(s.id) AS last_id,
                     (SELECT t FROM @schema@._transaction_of(s.txid) t) AS top
              FROM stored s WHERE txids IS NOT NULL GROUP BY s.txid OFFSET 0) g
        -- The last one may go on in the next call, so it gets a row even for a single event.
        WHERE g.added > 1 OR (g.top).size IS NOT NULL OR g.txid = txids[cardinality(txids)]
    )
    SELECT min(s.id), max(s.id) INTO first_pos, last_pos FROM stored s;
    IF txids IS NULL THEN
        PERFORM @schema@._count_events(earlier, cardinality(refs), first_pos, last_pos);
    END IF;
    IF first_pos <= pg_sequence_last_value('@schema@.bell') THEN
        PERFORM @schema@._notify_publishers();
    END IF;
END
$$;
