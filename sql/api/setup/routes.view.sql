-- The routes that outbox.route has set.
CREATE OR REPLACE VIEW @schema@.routes AS
SELECT aggregate_type, stream, subject FROM @schema@.routing;
