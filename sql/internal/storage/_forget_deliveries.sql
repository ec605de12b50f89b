-- Forgets what publishers have recorded of deliveries, so that each stored event is pending.
CREATE OR REPLACE FUNCTION @schema@._forget_deliveries() RETURNS void
LANGUAGE sql AS $$
    DELETE FROM @schema@.receipt;
    DELETE FROM @schema@.receipt_batch;
    DELETE FROM @schema@.resend;
    DELETE FROM @schema@.lane_floor;
    DELETE FROM @schema@.isolated;
    DELETE FROM @schema@.prune_front;
    DELETE FROM @schema@.prune_leftover;
    DELETE FROM @schema@.prune_mark;
$$;
