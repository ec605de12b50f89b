-- The tables by which an outbox knows its NATS system.

-- Where publishers have reached the outbox's streams. Only from such a site is a loss believed.
CREATE TABLE @schema@.nats_site (
    login     text NOT NULL,
    address   text NOT NULL,
    server    text NOT NULL,
    -- Another publisher saw what this server lacked, so it is of another system, whatever its address.
    refuted   boolean NOT NULL,
    publisher uuid NOT NULL,
    seen_at   timestamptz NOT NULL,
    PRIMARY KEY (login, address, server)
);

-- What a stream was when a publisher last found it whole.
CREATE TABLE @schema@.stream_seen (
    stream  smallint PRIMARY KEY,
    -- Its time of creation, in the broker's words.
    created text NOT NULL,
    -- outboxd created it, and so may create it again.
    ours    boolean NOT NULL,
    seen_at timestamptz NOT NULL
);

-- What a publisher tells the others, and when. See service/publisher/notes.c.
ALTER TABLE @schema@.publisher ADD COLUMN notes jsonb NOT NULL DEFAULT '{}',
                             ADD COLUMN noted_at timestamptz NOT NULL DEFAULT now();
