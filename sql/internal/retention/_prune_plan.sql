-- What a process needs before it prunes: whose positions to read, in which streams, as of one revision.
-- `last` is the newest id so far, at which a command stops even while events keep expiring.
CREATE OR REPLACE FUNCTION @schema@._prune_plan() RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'revision', (SELECT i.revision FROM @schema@.instance i),
            'last', @schema@._last_position(),
            'forever', @schema@._get_setting('retention') = 'forever',
            'hold_consumers', ARRAY(
                SELECT DISTINCT unnest(string_to_array(nullif(@schema@._get_setting('hold_consumers'), 'none'), ','))),
            'streams', (SELECT json_agg(json_build_object(
                            'id', s.id, 'name', s.name,
                            'sent_seq', (SELECT r.stream_seq FROM @schema@._last_receipts(s.id, 0, @highest@, 1) r),
                            'in_use', s.name = @schema@._get_setting('stream')
                                      OR s.name IN (SELECT r.stream FROM @schema@.routing r)) ORDER BY s.id)
                        FROM @schema@.stream s)));
END
$$;
