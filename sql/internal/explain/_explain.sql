-- What the database knows of one event, or of an aggregate's last `list_limit`: never a payload or a header.
-- It looks rows up by key, and takes no row lock. docs/operations.md describes the result.
CREATE OR REPLACE FUNCTION @schema@._explain(event_id uuid, aggregate_type text, aggregate_id text, list_limit integer)
RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    own_ref bigint;
    last_seq bigint;
    ids bigint[];
    first_kept bigint;
BEGIN
    IF list_limit IS NULL OR list_limit NOT BETWEEN 1 AND 1000 THEN
        PERFORM @schema@._reject('list_limit', 'must be from 1 to 1000');
    ELSIF event_id IS NULL THEN
        PERFORM @schema@._check_name('aggregate_type', aggregate_type), @schema@._check_name('aggregate_id', aggregate_id);
    ELSE
        SELECT ARRAY[e.id], e.aggregate_type, e.aggregate_id INTO ids, aggregate_type, aggregate_id
        FROM @schema@.event e WHERE e.event_id = _explain.event_id;
    END IF;
    SELECT c.ref, c.last_seq INTO own_ref, last_seq FROM @schema@._counter_of(_explain.aggregate_type, _explain.aggregate_id) c;
    last_seq := @schema@._last_number(own_ref, last_seq);
    first_kept := (SELECT e.seq FROM @schema@.event e WHERE e.ref = own_ref ORDER BY e.seq LIMIT 1);
    IF event_id IS NULL THEN
        ids := ARRAY(SELECT e.id FROM @schema@.event e WHERE e.ref = own_ref ORDER BY e.seq DESC LIMIT list_limit);
    END IF;

    RETURN jsonb_build_object(
        'schema', '@schema@', 'found', own_ref IS NOT NULL OR ids[1] IS NOT NULL,
        'aggregate_type', aggregate_type, 'aggregate_id', aggregate_id, 'last_seq', last_seq,
        'pruned_through', coalesce(first_kept - 1, last_seq),
        'reason', CASE
            WHEN ids[1] IS NOT NULL THEN NULL
            WHEN event_id IS NOT NULL THEN
                'no event has this id: its transaction is still open or was rolled back, it was pruned, or it is another outbox''s'
            WHEN own_ref IS NULL THEN
                'no event was ever committed for this aggregate; its type and id must match exactly, in letter case too'
            ELSE 'all its events were sent or skipped, and have been pruned' END,
        'events', (SELECT coalesce(jsonb_agg(@schema@._explain_event(i.id) ORDER BY i.place DESC), '[]')
                   FROM unnest(ids) WITH ORDINALITY i (id, place)));
END
$$;
