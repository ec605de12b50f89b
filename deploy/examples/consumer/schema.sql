-- Stands for the consumer's own tables.
CREATE TABLE applied (
    position       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    aggregate_type text NOT NULL,
    aggregate_id   text NOT NULL,
    aggregate_seq  bigint NOT NULL,
    event_type     text NOT NULL,
    payload        bytea NOT NULL
);

-- Messages that came ahead of their turn. They are acknowledged, so this is the consumer's only copy.
-- Alert on a row that grows old: an event before it is missing.
CREATE TABLE set_aside (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer      text NOT NULL,
    aggregate     text NOT NULL,
    epoch         integer NOT NULL,
    aggregate_seq bigint NOT NULL,
    headers       jsonb NOT NULL,
    body          bytea NOT NULL,
    since         timestamptz NOT NULL DEFAULT now(),
    UNIQUE (consumer, aggregate, epoch, aggregate_seq)
);

-- With WHOLE_TRANSACTIONS, in place of set_aside: messages whose transaction is not yet whole, or not yet in turn.
-- Alert on a row that grows old here too.
CREATE TABLE collected (
    consumer      text NOT NULL,
    transaction   text NOT NULL,
    size          bigint NOT NULL,
    aggregate     text NOT NULL,
    epoch         integer NOT NULL,
    aggregate_seq bigint NOT NULL,
    headers       jsonb NOT NULL,
    body          bytea NOT NULL,
    since         timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer, aggregate, epoch, aggregate_seq)
);
CREATE INDEX ON collected (consumer, transaction) INCLUDE (size);
