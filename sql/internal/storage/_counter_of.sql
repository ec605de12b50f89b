-- An aggregate's counter, if it has one. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._counter_of(aggregate_type text, aggregate_id text) RETURNS SETOF @schema@.counter
LANGUAGE sql STABLE AS $$
    SELECT * FROM @schema@.counter c
    WHERE c.aggregate_type = _counter_of.aggregate_type COLLATE "C" AND c.aggregate_id = _counter_of.aggregate_id COLLATE "C"
$$;
