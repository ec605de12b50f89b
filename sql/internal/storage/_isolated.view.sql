-- The aggregates that their lane's scan passes over. `seq` is the event that failed, if any.
CREATE OR REPLACE VIEW @schema@._isolated AS
SELECT ref, seq, retry_at IS NULL AS parked, since, reason, stream, lane, retry_at FROM @schema@.isolated;
