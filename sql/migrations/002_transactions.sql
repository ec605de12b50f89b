-- The transaction that stored an event: see _own_txid. NULL for the events of schema 1.
-- And for a redacted event, those of its headers that its subject is made of.
ALTER TABLE @schema@.event ADD txid bigint, ADD subject_headers jsonb;
ALTER TABLE @schema@.unerased ADD subject_headers jsonb;

-- A transaction's row with the highest size describes it. One of a single event needs none. Rows are added and not
-- updated while it runs, since a reader would have to walk through all their versions. See _count_events.
CREATE TABLE @schema@.transaction_size (
    txid       bigint NOT NULL,
    size       bigint NOT NULL,
    -- The ids of its first and last event.
    first_id   bigint,
    last_id    bigint,
    -- Only in the row of size 0: how many of the events are pruned, while others are kept.
    pruned     bigint,
    -- Later events get no row each, because a trigger adds one for all of them at commit.
    deferred   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (txid, size)
) WITH (vacuum_truncate = false);
