-- How far each consumer has applied each aggregate.
CREATE OR REPLACE VIEW @schema@.accepted AS
SELECT consumer, convert_from(source, 'UTF8') AS source, convert_from(aggregate_type, 'UTF8') AS aggregate_type,
       convert_from(aggregate_id, 'UTF8') AS aggregate_id, epoch, seq AS aggregate_seq
FROM @schema@.acceptance WHERE epoch > 0;
