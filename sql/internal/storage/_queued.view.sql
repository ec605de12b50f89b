-- The deliveries still to be made, at most one for each event. Look them up by (ref, seq).
CREATE OR REPLACE VIEW @schema@._queued AS SELECT ref, seq, event, generation, pos FROM @schema@.queue;
