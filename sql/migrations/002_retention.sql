-- What is remembered of each consumer between two readings, so that one that NATS moves past
-- messages it never had is noticed. See follow_consumer.

-- Readings of schema 1 lack the counters by which the next one is judged.
DELETE FROM @schema@.consumer_hold WHERE capped_seq <= stream_seq;

ALTER TABLE @schema@.consumer_hold
    -- As NATS gave them: when it was created, its deliveries, and those up to its acknowledgement
    -- floor. NULL until it has been read.
    ADD COLUMN created      text,
    ADD COLUMN deliveries   bigint,
    ADD COLUMN acknowledged bigint,
    -- Messages in the stream that it has not acknowledged.
    ADD COLUMN backlog      bigint,
    -- How many messages NATS is known to have given up on under max_deliver. Any others lie beyond sure_seq.
    ADD COLUMN exhausted    bigint NOT NULL DEFAULT 0,
    ADD COLUMN sure_seq     bigint NOT NULL DEFAULT 0,
    -- Messages up to here may have left the stream, or used up max_deliver, before it acknowledged them.
    ADD COLUMN gone_seq     bigint NOT NULL DEFAULT 0,
    -- It needs no message up to here: each was read, is not for it, or has been sent again.
    -- Pruning holds what lies beyond.
    ADD COLUMN cleared_seq  bigint NOT NULL DEFAULT 0,
    -- It needs an event that has left the stream; with `lost`, one that was pruned too.
    ADD COLUMN missed       boolean NOT NULL DEFAULT false,
    ADD COLUMN lost         boolean NOT NULL DEFAULT false,
    -- The problem is a right that the NATS user lacks.
    ADD COLUMN denied       boolean NOT NULL DEFAULT false;
UPDATE @schema@.consumer_hold SET cleared_seq = stream_seq;

-- Set for a replay of what a consumer missed: by stream id, the sequence after which events are selected.
ALTER TABLE @schema@.replay_job ADD COLUMN floors bigint[];

-- A consumer, and its stream, as service/retention/consumers.c found them.
CREATE TYPE @schema@.consumer_reading AS (
    name         text,
    -- If there is a problem, nothing else is known.
    problem      text,
    denied       boolean,
    created      text,
    deliveries   bigint,
    acknowledged bigint,
    backlog      bigint,
    -- The stream holds nothing for it up to stream_seq. NATS itself has moved it as far as reached_seq.
    stream_seq   bigint,
    reached_seq  bigint,
    -- False if NATS may say 0 for a consumer that began later.
    start_known  boolean,
    -- Empty if it takes every subject.
    filters      text[],
    -- The rest is NULL unless it has a max_deliver and must acknowledge. As NATS gave them:
    floor_seq    bigint,
    last_seq     bigint,
    in_flight    bigint,
    redelivered  bigint,
    replicated   boolean
);
CREATE TYPE @schema@.stream_reading AS (
    id           smallint,
    -- Its first sequence, before and after its consumers were read.
    first_before bigint,
    first_after  bigint,
    -- A message stays in it after it is acknowledged.
    readable     boolean,
    compacted    boolean,
    -- The subjects that it stores under the name that they were sent to.
    subjects     text[]
);

-- The empty value meant no consumer, and `none` a consumer of that name, as it still does in a list.
UPDATE @schema@.setting SET value = CASE value WHEN '' THEN 'none' ELSE 'none,none' END
WHERE name = 'hold_consumers' AND value IN ('', 'none');
