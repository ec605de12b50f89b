-- What mirrors and reconcile report about copies.

CREATE TABLE @schema@.mirrored (
    -- As in the copy's own outboxd_mirror.
    copy           uuid PRIMARY KEY,
    aggregate_type text COLLATE "C" NOT NULL,
    target         text COLLATE "C" NOT NULL,
    state          text NOT NULL CHECK (state IN ('running', 'drained', 'stopped')),
    seen_at        timestamptz NOT NULL,
    -- The mirror has read up to here. Of that, it holds back some transactions, the oldest since held_since.
    stream         text NOT NULL,
    stream_seq     bigint NOT NULL,
    held           bigint NOT NULL,
    held_since     timestamptz,
    -- What has stopped the mirror, or holds it up.
    problem        text,
    -- Why the copy may be wrong, until a reconcile that began later finds that it is not.
    doubt          text,
    doubted_at     timestamptz,
    -- When the last clean reconcile began.
    clean_at       timestamptz
) WITH (fillfactor = 20);

-- Whether the table may have had rows at its `since`, which no event carries until a backfill.
ALTER TABLE @schema@.tracked ADD COLUMN had_rows boolean NOT NULL DEFAULT true;
ALTER TABLE @schema@.captured ADD COLUMN had_rows boolean NOT NULL DEFAULT true;

-- Aggregate types of which an event was skipped without a marker while they were tracked or captured. Nothing in the
-- stream tells that to a copy that is made later.
CREATE TABLE @schema@.unmarked_skip (
    aggregate_type text COLLATE "C" PRIMARY KEY
);

-- Digests of some rows that the run repaired. If one differs again, its repair has not worked.
ALTER TABLE @schema@.reconciled ADD COLUMN repairs jsonb NOT NULL DEFAULT '[]';
