-- Applies --exclude and --expose, each a list of TABLE.COLUMN, or of COLUMN where a capture has one table.
-- The first exclusion turns the choice into a list of column numbers, so that no later column gets out unasked.
-- Returns whether anything changed.
CREATE OR REPLACE FUNCTION @schema@._capture_choose(capture text, exclude text[], expose text[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    types text[] := ARRAY(SELECT t.aggregate_type FROM @schema@.captured t WHERE t.capture = _capture_choose.capture);
    given text;
    hides boolean;
    flag text;
    wanted text;
    entry @schema@.captured;
    chosen @schema@.captured;
    match record;
    changed boolean := false;
BEGIN
    FOR given, hides IN SELECT unnest(expose), false UNION ALL SELECT unnest(exclude), true LOOP
        flag := CASE WHEN hides THEN '--exclude' ELSE '--expose' END;
        wanted := replace(substring(given FROM '("[^"]*"|[^."]*)$'), '"', '');
        SELECT * INTO entry FROM @schema@.captured t WHERE t.aggregate_type = ANY (types) AND t.aggregate_type = coalesce(
            @schema@._captured_type(substring(given FROM '^(.*)\.("[^"]*"|[^."]*)$')),
            CASE WHEN cardinality(types) = 1 AND wanted = replace(given, '"', '') THEN types[1] END);
        IF NOT FOUND THEN
            PERFORM @schema@._reject(flag, format('names %L, which is not TABLE.COLUMN of a captured table', given));
        END IF;
        SELECT * INTO match FROM @schema@._captured_columns(entry) c WHERE c.name IN (wanted, lower(wanted))
        ORDER BY c.name = wanted DESC LIMIT 1;
        -- A command line goes on working after the column is renamed or dropped.
        CONTINUE WHEN NOT FOUND AND hides AND entry.excluded && ARRAY[wanted, lower(wanted)];
        IF match.id IS NULL AND entry.excluded && ARRAY[wanted, lower(wanted)] THEN
            match.name := CASE WHEN wanted = ANY (entry.excluded) THEN wanted ELSE lower(wanted) END;
        ELSIF match.id IS NULL THEN
            PERFORM @schema@._reject(flag, format('names %L, which is no column that the log has of %s', wanted,
                                                  entry.aggregate_type));
        ELSIF hides AND match.key_place IS NOT NULL THEN
            PERFORM @schema@._reject(flag, format('names %L, which is part of the primary key', wanted));
        END IF;
        CONTINUE WHEN CASE WHEN match.name = ANY (entry.excluded) THEN hides ELSE match.carried AND NOT hides END;
        chosen.allowed := ARRAY(SELECT c.id FROM @schema@._captured_columns(entry) c
                                WHERE CASE WHEN c.id = match.id THEN NOT hides ELSE c.carried END);
        chosen.excluded := CASE WHEN hides THEN entry.excluded || match.name
            ELSE array_remove(entry.excluded, match.name) END;
        UPDATE @schema@.captured t SET allowed = chosen.allowed, excluded = chosen.excluded
        WHERE t.aggregate_type = entry.aggregate_type;
        UPDATE @schema@.table_memory m SET secrecy = m.secrecy - match.name
        WHERE m.aggregate_type = entry.aggregate_type AND NOT hides;
        changed := true;
    END LOOP;
    RETURN changed;
END
$$;
