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

-- An outbox that was installed with a stream of its own also listed the default one, which may be another's.
DELETE FROM @schema@.stream s
WHERE s.name <> (SELECT t.value FROM @schema@.setting t WHERE t.name = 'stream') AND s.era = 0
  AND s.name NOT IN (SELECT r.stream FROM @schema@.routing r)
  AND s.id NOT IN (SELECT c.stream FROM @schema@.checkpoint c UNION ALL SELECT m.stream FROM @schema@.prune_mark m)
  AND (SELECT r.stream_seq FROM @schema@.receipt r WHERE r.stream = s.id AND NOT r.lost ORDER BY 1 LIMIT 1) IS NULL;
