-- An event's first delivery needs no row of its own: it is still to be made if the event has no receipt and is not
-- skipped. Nothing here reads the events or the receipts, so the time does not depend on how many are kept.

-- Where a lane's scan begins: each of its events up to `pos` has a receipt, is skipped, or is of an isolated aggregate.
-- A missing row means 0.
CREATE TABLE @schema@.lane_floor (
    lane smallint PRIMARY KEY,
    pos  bigint NOT NULL
) WITH (fillfactor = 50);

INSERT INTO @schema@.lane_floor
SELECT l.lane, coalesce(min(q.pos) FILTER (WHERE NOT q.isolated) - 1, CASE WHEN count(q.pos) = 5000 THEN max(q.pos) END,
                        (SELECT max(e.id) FROM @schema@.event e))
FROM @schema@.lane l
LEFT JOIN LATERAL (SELECT x.pos, (SELECT true FROM @schema@.aside a WHERE a.ref = x.ref) IS NOT NULL AS isolated
                   FROM @schema@.queue x WHERE x.lane = l.lane ORDER BY x.pos LIMIT 5000) q ON true
WHERE EXISTS (SELECT FROM @schema@.event) GROUP BY l.lane;

-- No first delivery with a lower number is still to be made.
ALTER TABLE @schema@.aside ADD unsent_from bigint NOT NULL DEFAULT 0;
UPDATE @schema@.aside a SET unsent_from = coalesce((SELECT min(q.seq) FROM @schema@.queue q WHERE q.ref = a.ref), 0);

-- What is left of the queue: deliveries of a later generation that are still to be made, at most one for an event.
-- Their aggregates are isolated, which saves reading a table that is as large as its largest backlog ever was.
ALTER TABLE @schema@.queue RENAME TO resend;
ALTER INDEX @schema@.queue_pkey RENAME TO resend_pkey;
CREATE TABLE @schema@.kept_resend AS
SELECT q.pos, q.event, q.ref, q.seq, q.generation, q.lane, q.through, q.epoch FROM @schema@.aside a,
LATERAL (SELECT * FROM @schema@.resend x WHERE x.ref = a.ref AND x.generation > 0 ORDER BY x.seq) q;
TRUNCATE @schema@.resend;
DROP INDEX @schema@.queue_lane;
ALTER TABLE @schema@.resend DROP size, ALTER generation DROP DEFAULT;
INSERT INTO @schema@.resend SELECT * FROM @schema@.kept_resend;
DROP TABLE @schema@.kept_resend;

-- For the functions of schema 1 that wait behind this migration, with which it is retired. Writing it does nothing.
-- Reading it fails, since pruning would take an event that it does not show for sent.
CREATE FUNCTION @schema@.refuse_queue() RETURNS SETOF @schema@.resend LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'outbox: the schema has been upgraded; use the new outboxd'
        USING ERRCODE = 'object_not_in_prerequisite_state';
END
$$;
CREATE VIEW @schema@.queue AS SELECT pos, event, ref, seq, 0 AS size, lane FROM @schema@.refuse_queue();
-- DO INSTEAD NOTHING would also discard the statement's WITH, which writes the events.
CREATE RULE discard AS ON INSERT TO @schema@.queue DO INSTEAD DELETE FROM @schema@.resend WHERE false;
CREATE RULE leave AS ON UPDATE TO @schema@.queue DO INSTEAD DELETE FROM @schema@.resend WHERE false;
DO $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = '@schema@.event'::regclass);
BEGIN
    EXECUTE format('ALTER VIEW @schema@.queue OWNER TO %s; ALTER FUNCTION @schema@.refuse_queue() OWNER TO %s', owner, owner);
END
$$;

-- The receipts of first deliveries that were recorded together, within one block of 128 event ids and one of 256
-- sequences. So each is found from either side through a few rows. All other receipts have a row each in `receipt`.
CREATE TABLE @schema@.receipt_batch (
    -- Where the two blocks begin.
    event_base  bigint NOT NULL,
    seq_base    bigint NOT NULL,
    sent_at     timestamptz NOT NULL,
    -- Covers the lanes of the events, so that a publisher can pass over the batches of the others.
    lane_mask   bigint NOT NULL,
    epoch       integer NOT NULL,
    stream      smallint NOT NULL,
    -- The lowest of `events`.
    first_event smallint NOT NULL,
    -- The ids of the events.
    members     int8multirange NOT NULL,
    -- For each receipt, its places in the two blocks.
    events      smallint[] NOT NULL,
    stream_seqs smallint[] NOT NULL,
    PRIMARY KEY (event_base, first_event)
);
CREATE INDEX receipt_batch_stream ON @schema@.receipt_batch (stream, seq_base);

ALTER TYPE @schema@.delivery DROP ATTRIBUTE row_id;
