-- What `outboxd capture` keeps. A capture is one replication slot on a source database, and the tables read through it.
-- An LSN is a place in the source's write-ahead log.

CREATE TABLE @schema@.capture (
    name        text COLLATE "C" PRIMARY KEY,
    slot        text NOT NULL,
    publication text NOT NULL,
    -- The source's system identifier and database, and the version of the publication's row.
    identity    text NOT NULL,
    published   text NOT NULL,
    -- An event's txid is its transaction's 64-bit id on the source, XOR this. It is new after each gap.
    salt        bigint NOT NULL,
    -- Rises with each reader that takes over, and each change of the tables. A reader must show it to store.
    token       bigint NOT NULL DEFAULT 0,
    -- Whatever committed before this is stored. NULL until the slot is made.
    stored_lsn  pg_lsn,
    -- The last transaction that had events. If the slot sends it again, it must be the same.
    last_lsn    pg_lsn,
    last_time   bigint
) WITH (fillfactor = 10);

-- Apart from the row above, which stays locked for as long as a large transaction takes to store.
CREATE TABLE @schema@.capture_report (
    name           text COLLATE "C" PRIMARY KEY REFERENCES @schema@.capture ON DELETE CASCADE,
    seen_at        timestamptz NOT NULL,
    source_lsn     pg_lsn,
    retained_bytes bigint,
    -- max_slot_wal_keep_size and safe_wal_size; NULL if nothing caps the slot.
    limit_bytes    bigint,
    safe_bytes     bigint,
    -- Why it has stopped. A `lasting` gap cannot be seen a second time, so only an operator clears it.
    gap            text,
    lasting        boolean NOT NULL DEFAULT false,
    -- A backfill or repair is waiting for stored_lsn to advance.
    wanted_until   timestamptz,
    -- By the source's clock: all up to `through` is stored, and all up to mark_time will be at mark_lsn.
    through        timestamptz,
    mark_lsn       pg_lsn,
    mark_time      timestamptz
) WITH (fillfactor = 10);

CREATE TABLE @schema@.captured (
    -- The table's name when it was first captured, and the same quoted.
    aggregate_type text COLLATE "C" PRIMARY KEY,
    first_name     text NOT NULL,
    capture        text COLLATE "C" NOT NULL REFERENCES @schema@.capture ON DELETE CASCADE,
    -- By the source's clock: no change is known to be missing since then. Infinity until a reader has the table.
    since          timestamptz NOT NULL,
    -- The source's next transaction id at that time. The log may lack changes of older transactions, so a read of rows
    -- counts only once they have all ended.
    first_xid      bigint,
    -- The table as sql/queries/capture_describe.sql last saw it, and its columns as of stored_lsn.
    described      jsonb NOT NULL,
    described_lsn  pg_lsn NOT NULL DEFAULT '0/0',
    logged_columns jsonb,
    -- The numbers of the columns that events carry; NULL for all. Those with an excluded name are never carried.
    allowed        integer[],
    excluded       text[] NOT NULL DEFAULT '{}',
    -- A change that the log did not show, until a reconcile finds no difference. untraced_xid is set where
    -- a TRUNCATE by that transaction would explain it.
    untraced       text,
    untraced_at    timestamptz,
    untraced_xid   bigint,
    -- Such a change was accepted, and no reconcile has passed since.
    inexact        boolean NOT NULL DEFAULT false,
    truncated_xid  bigint,
    backfill       text NOT NULL DEFAULT 'none' CHECK (backfill IN ('none', 'running', 'finished')),
    -- The last key that the backfill has read, as an array literal.
    backfill_key   text,
    backfill_rows  bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- The keys of live rows whose aggregate id is a hash, for TRUNCATE to name them.
CREATE TABLE @schema@.captured_key (
    aggregate_type text COLLATE "C" REFERENCES @schema@.captured ON DELETE CASCADE,
    aggregate_id   text COLLATE "C",
    key            text NOT NULL,
    PRIMARY KEY (aggregate_type, aggregate_id)
);

-- Rows that are still to be read from the source. A `repair` of a row that is gone emits its deletion.
-- The id is random: a sequence would not come along when the outbox is moved by logical replication.
CREATE TABLE @schema@.capture_reread (
    aggregate_type text COLLATE "C" REFERENCES @schema@.captured ON DELETE CASCADE,
    id             uuid DEFAULT gen_random_uuid(),
    key            text NOT NULL,
    repair         boolean NOT NULL,
    PRIMARY KEY (aggregate_type, id)
);

-- When the source committed the events up to last_id; or, with no txids, when it was read for their snapshots.
CREATE TABLE @schema@.capture_time (
    capture   text COLLATE "C",
    last_id   bigint,
    stored_at timestamptz NOT NULL,
    txids     bigint[],
    times     timestamptz[] NOT NULL,
    PRIMARY KEY (capture, last_id)
);
