-- The created_at of the aggregate's last counted event, below which no later one goes.
-- The default is read once for the rows that exist, so the table is not rewritten.
ALTER TABLE @schema@.counter ADD COLUMN last_at timestamptz NOT NULL DEFAULT now();

-- Tells apart the rows that probe_event inserts and deletes.
CREATE SEQUENCE @schema@.probe CACHE 64;

-- The time of a recent heartbeat, and the last position drawn by then. See follow_clock.
CREATE UNLOGGED TABLE @schema@.clock (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    seen_at  timestamptz NOT NULL,
    position bigint NOT NULL,
    -- When the times of retries were last looked over.
    swept_at timestamptz NOT NULL
) WITH (fillfactor = 50);
