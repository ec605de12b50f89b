-- What an aggregate waits for within its stream. include/outboxd/relay.h gives the bits.
ALTER TABLE outbox.aside ADD COLUMN cause smallint NOT NULL DEFAULT 0;
-- One expression, so that aside_due cannot serve the same lookups.
CREATE INDEX aside_cause ON outbox.aside ((stream * 65536 + cause), lane, retry_at) WHERE retry_at IS NOT NULL;

DROP FUNCTION IF EXISTS outbox.relay_aside(uuid, smallint[], bigint[], bigint[], smallint[], bigint[], bigint[],
                                           smallint[], text[]);
DROP FUNCTION IF EXISTS outbox.relay_scan(smallint[], bigint[], bigint[], integer, integer, integer, integer, bigint,
                                          bigint, bigint, bigint[], smallint[], integer[]);
