-- Whether a test suite has finished emptying the tables. It may take them one at a time and in any order, and numbers
-- that start again after the new source is taken would reach consumers as duplicates. So all seed rows must be gone,
-- and no event or counter may be left from before. A table's row in pg_class dates from its last TRUNCATE.
CREATE OR REPLACE FUNCTION @schema@._is_emptied() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    since integer := (SELECT age(c.xmin) FROM pg_class c WHERE c.oid = '@schema@.instance'::regclass);
BEGIN
    RETURN NOT (EXISTS (SELECT FROM @schema@.instance) OR EXISTS (SELECT FROM @schema@.home)
                OR EXISTS (SELECT FROM @schema@.standing) OR EXISTS (SELECT FROM @schema@.lane)
                OR EXISTS (SELECT FROM @schema@.pruned) OR EXISTS (SELECT FROM @schema@.setting s WHERE s.name = 'source'))
       AND NOT EXISTS (
           SELECT FROM ((SELECT tableoid, xmin FROM @schema@.event LIMIT 1)
                        UNION ALL (SELECT tableoid, xmin FROM @schema@.counter LIMIT 1)) first (owner, writer)
           JOIN pg_class c ON c.oid = first.owner WHERE age(first.writer) > since AND age(c.xmin) > since);
END
$$;
