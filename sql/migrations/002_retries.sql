-- What an aggregate waits for within its stream. include/outboxd/relay/relay.h gives the bits.
ALTER TABLE @schema@.aside ADD COLUMN cause smallint NOT NULL DEFAULT 0;
-- One expression, so that isolated_due cannot serve the same lookups.
CREATE INDEX isolated_cause ON @schema@.aside ((stream * 65536 + cause), lane, retry_at) WHERE retry_at IS NOT NULL;

-- When a send of the lane last went unanswered, or its owner lost it. Such a message may still be on its way.
ALTER TABLE @schema@.lane ADD given_up_at timestamptz;
