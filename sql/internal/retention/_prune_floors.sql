-- Ends a round of _prune_report, given every consumer that was reported: [{"stream": id, "name"}]. Forgets
-- the others, and returns `floors`, the sequences up to which _prune_step may prune, as an array literal: each stream is held at its slowest
-- consumer, and whole if one could not be read. With a stale `revision`, all are held whole.
CREATE OR REPLACE FUNCTION @schema@._prune_floors(revision bigint, reported json) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ignored text := set_config('synchronous_commit', 'off', true);
    floors bigint[];
BEGIN
    PERFORM @schema@._consumers_lock();
    IF revision IS DISTINCT FROM (SELECT i.revision FROM @schema@.instance i) THEN
        RETURN to_json(array_fill(0, ARRAY[255])::text);
    END IF;
    DELETE FROM @schema@.consumer_hold c
    WHERE (c.stream, c.name) NOT IN (SELECT * FROM json_to_recordset(reported) r (stream smallint, name text))
      -- The entry * stands for a list that could not be read, and any consumer may still be on that.
      AND c.stream NOT IN (SELECT r.stream FROM json_to_recordset(reported) r (stream smallint, name text)
                           WHERE r.name = '*');
    floors := ARRAY(
        SELECT (SELECT min(CASE WHEN c.problem IS NULL THEN c.cleared_seq ELSE 0 END)
                FROM @schema@.consumer_hold c WHERE c.stream = n)
        FROM generate_series(1, (SELECT max(c.stream) FROM @schema@.consumer_hold c)) n);
    RETURN to_json(floors::text);
END
$$;
