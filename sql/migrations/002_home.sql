-- The tables by which an outbox knows its home: the one database that may publish under its source.

-- Where this row was written. A dump, a template or a subscription carries the values along, but gives the row
-- another database, table or transaction. A restart, a failover and pg_upgrade keep all three.
-- It has no key, so that pg_repack and pg_squeeze, which would write the row anew, pass over it.
CREATE TABLE @schema@.home (
    database_oid oid NOT NULL,
    table_oid    oid NOT NULL,
    xact         xid,
    -- Of two live databases, the one that an operator confirmed later is the home.
    confirmed_at timestamptz NOT NULL
);
ALTER TABLE @schema@.home REPLICA IDENTITY FULL;

-- What publishers have found out about this database. Apart from outbox.home, whose row must not change.
CREATE TABLE @schema@.standing (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The run of the server that has passed the home check, and when. No other run gets lanes.
    checked_boot   bigint,
    checked_at     timestamptz,
    -- An operator has said that this is the home, and the check is still to come.
    confirmed      boolean NOT NULL DEFAULT false,
    -- The evidence that this is a physical copy. `tied` if the other database had no better claim.
    doubt          text,
    tied           boolean NOT NULL DEFAULT false,
    -- The last few other databases whose messages the epoch allows for, by their boot ids.
    rivals         bigint[] NOT NULL DEFAULT '{}',
    -- A publisher has served this source while it had events.
    used           boolean NOT NULL DEFAULT false,
    -- The home_key under which the stream was last chosen by a database that was not serving.
    stream_told_in bigint
);

-- These are sequences so that an emit can set them with no lock until commit, and a rollback keeps them.
-- The server_key for which the other sequences were last checked against the rows. See catch_up.
CREATE SEQUENCE @schema@.in_step MINVALUE -9223372036854775808;
-- The last position before the first emit since the last home check, or -1.
CREATE SEQUENCE @schema@.inherited MINVALUE -1;
-- The last position before the first emit in this copy, and the copy's home_key.
CREATE SEQUENCE @schema@.arrived MINVALUE 0;
CREATE SEQUENCE @schema@.arrived_in MINVALUE -9223372036854775808;

-- Events up to this id are older than the restore that began the epoch. They reuse no number, and keep that epoch.
ALTER TABLE @schema@.instance ADD inherited_through bigint NOT NULL DEFAULT 0,
                            ADD inherited_epoch integer NOT NULL DEFAULT 1;

-- Some servers keep unlogged tables through a crash, so the row also says which run wrote it.
DELETE FROM @schema@.boot;
ALTER TABLE @schema@.boot ADD server_started_at timestamptz NOT NULL, ADD server_pids integer[] NOT NULL;

-- The caller chose event_id, so another outbox, or this one before a restore, may have used it too.
ALTER TABLE @schema@.event ADD given_id boolean NOT NULL DEFAULT false;

-- How far the consumer had come in each epoch that the aggregate has left, as {epoch: number}.
-- NULL if that is not known: all of them then count as applied.
ALTER TABLE @schema@.acceptance ADD former jsonb;

ALTER TYPE @schema@.delivery DROP ATTRIBUTE summary;
ALTER TYPE @schema@.delivery ADD ATTRIBUTE given_id boolean, ADD ATTRIBUTE predecessor text,
                             ADD ATTRIBUTE txid bigint, ADD ATTRIBUTE txsize bigint, ADD ATTRIBUTE summary text;
