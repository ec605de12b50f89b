-- After a move: keeps the floors below the events that were emitted here. A subscription may have brought a floor after
-- the first of them, and that one can lie above positions which the old home drew and did not use.
CREATE OR REPLACE FUNCTION @schema@._lower_floors() RETURNS void
LANGUAGE sql AS $$
    UPDATE @schema@.lane_floor f SET pos = pg_sequence_last_value('@schema@.arrived')
    WHERE f.pos > pg_sequence_last_value('@schema@.arrived')
      AND pg_sequence_last_value('@schema@.arrived_in') = @schema@._home_key()
$$;
