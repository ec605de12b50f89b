-- The tables of erasure, and of what verify remembers from one run to the next.

-- Erasures that have begun, and have not yet been found complete.
CREATE TABLE @schema@.erasure (
    aggregate_type text COLLATE "C" NOT NULL,
    aggregate_id   text COLLATE "C" NOT NULL,
    -- The aggregate's deliveries up to this position were queued with content, which a publisher may still hold.
    fetched_pos    bigint NOT NULL DEFAULT 0,
    -- A publisher had joined and not left by then. Even with an expired lease, it may have content on the way.
    exposed        boolean NOT NULL DEFAULT false,
    PRIMARY KEY (aggregate_type, aggregate_id)
);

-- Redacted events whose content a stream may still hold. A row outlives its event, and has what a
-- marker needs. The nullable columns are NULL for an event that was pruned before this table existed.
CREATE TABLE @schema@.unerased (
    event_id       uuid NOT NULL,
    stream         smallint NOT NULL,
    noted_at       timestamptz NOT NULL,
    aggregate_type text COLLATE "C",
    aggregate_id   text COLLATE "C",
    seq            bigint,
    created_at     timestamptz,
    event_type     text,
    marker         bytea,
    generation     integer,
    epoch          integer,
    -- The last of its copies in this stream, or 0 if that is not known.
    stream_seq     bigint NOT NULL,
    PRIMARY KEY (event_id, stream)
);
CREATE INDEX unerased_aggregate ON @schema@.unerased (aggregate_type, aggregate_id);

INSERT INTO @schema@.unerased
SELECT j.event_id, s.id, j.at, e.aggregate_type, e.aggregate_id, e.seq, e.created_at, e.event_type, e.marker,
       r.generation, r.epoch, max((held ->> 'stream_seq')::bigint) OVER (PARTITION BY j.event_id, s.id)
FROM @schema@.journal j
CROSS JOIN jsonb_array_elements(j.detail -> 'copies') held
JOIN @schema@.stream s ON s.name = held ->> 'stream'
LEFT JOIN LATERAL (SELECT * FROM @schema@.event x WHERE x.event_id = j.event_id LIMIT 1) e ON true
CROSS JOIN LATERAL (SELECT max(x.generation) AS generation, min(x.epoch) AS epoch
                    FROM @schema@.receipt x WHERE x.event = e.id) r
WHERE j.action = 'redact'
ON CONFLICT DO NOTHING;

-- A message of the aggregate that is being erased. One with unreadable headers has the number 0.
CREATE TYPE @schema@.erase_message AS (
    stream     smallint,
    event_id   uuid,
    seq        bigint,
    generation integer,
    epoch      integer,
    created_at timestamptz,
    event_type text,
    is_marker  boolean,
    -- For a deletion, its body cut down to the member `key`.
    key_body   bytea
);

-- Findings of verify that are not resolved. The columns are those of outbox.suspect, with stream_seq 0 for NULL.
CREATE TABLE @schema@.finding (
    stream         smallint NOT NULL,
    stream_seq     bigint NOT NULL,
    event_id       uuid NOT NULL,
    kind           text NOT NULL,
    generation     integer NOT NULL,
    seq            bigint NOT NULL,
    aggregate_type bytea NOT NULL,
    aggregate_id   bytea NOT NULL,
    -- The last run that found it.
    run            uuid NOT NULL,
    found_at       timestamptz NOT NULL,
    PRIMARY KEY (stream, stream_seq, event_id, kind)
);

-- Streams that a run could not read from start_seq on, and that no run has read from there since.
CREATE TABLE @schema@.unverified (
    stream    smallint PRIMARY KEY,
    start_seq bigint NOT NULL,
    unchecked bigint NOT NULL
);

-- The sequence up to which max_msgs or max_bytes were seen to explain a stream's missing front.
CREATE TABLE @schema@.expired (
    stream  smallint PRIMARY KEY,
    era     integer NOT NULL,
    through bigint NOT NULL
);

-- Findings that were counted before outbox.finding existed. Only a run over everything clears them.
ALTER TABLE @schema@.verify_result ADD COLUMN unlisted bigint NOT NULL DEFAULT 0;
UPDATE @schema@.verify_result SET unlisted = findings;
