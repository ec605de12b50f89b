-- What _store_event does, for many rows of a tracked table at once. The ids must differ, and the caller
-- holds a lock that keeps each row's writers out.
CREATE OR REPLACE FUNCTION @schema@._store_rows(rel regclass, deleted boolean, ids text[], payloads text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off SET enable_mergejoin = off SET jit = off SET work_mem = '64MB'
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    own_type text := (@schema@._tracked_table(rel, true)).aggregate_type;
    ignored boolean := @schema@._keep_in_step();
    own_xact xid8 := pg_current_xact_id();
    -- 90 random bits for the batch, so that its ids fill a few pages of their index, not one page each.
    prefix text := left(gen_random_uuid()::text, 28);
    allowed boolean;
BEGIN
    allowed := @schema@._only_for('_backfill_step', '_repair_row');
    WITH counted AS (
        INSERT INTO @schema@.counter AS c (last_seq, xact, burst, last_at, aggregate_type, aggregate_id)
        SELECT 1, own_xact, 1, clock_timestamp(), own_type, unnest(ids)
        ON CONFLICT ON CONSTRAINT counter_pkey DO UPDATE
            SET last_seq = 1 + CASE WHEN c.burst < 32 THEN c.last_seq ELSE @schema@._last_number(c.ref, c.last_seq) END,
                xact = own_xact, burst = 1,
                last_at = greatest(@schema@._time_after(c.last_at),
                                   CASE WHEN c.burst >= 32 THEN @schema@._next_time(c.ref) END)
        RETURNING c.ref, c.last_seq, c.last_at, c.aggregate_id
    ), stored AS (
        -- Positions are drawn for rows that `counted` has returned, so under their locks.
        INSERT INTO @schema@.event AS e (id, ref, seq, created_at, event_id, aggregate_type, aggregate_id,
                                         event_type, payload)
        SELECT nextval('@schema@.position'), c.ref, c.last_seq, c.last_at,
               (prefix || to_hex(268435456 + given.place))::uuid, own_type, c.aggregate_id,
               CASE WHEN deleted THEN 'deleted' ELSE 'snapshot' END, convert_to(given.payload, 'UTF8')
        FROM unnest(ids, payloads) WITH ORDINALITY given (id, payload, place)
        JOIN counted c ON c.aggregate_id = given.id COLLATE "C"
        RETURNING e.id, e.ref, e.seq, octet_length(e.payload) AS size)
    INSERT INTO @schema@.queue (pos, event, ref, seq, size, lane)
    SELECT s.id, s.id, s.ref, s.seq, s.size, @schema@._lane_of(s.ref) FROM stored s;
END
$$;
