-- For a mirror that has read each aggregate type's stream up to a position: which of these transactions have an
-- event of those types that is still to come? Returns a row for each, in order.
--
-- A transaction's events are searched from the last down, and `blocker` is where that stopped, or 0 if the transaction is
-- whole. Give it back with the next call, so that no event is looked at twice. `parked` names the event that the
-- blocker waits for, if that is parked.
--
-- Where events have been pruned, only a mirror that is `caught_up` with its streams can be sure to have passed them.
CREATE OR REPLACE FUNCTION @schema@._mirror_blockers(types text[], streams text[], eras bigint[], positions bigint[],
                                                     txids text[], blockers bigint[], caught_up boolean)
RETURNS TABLE (blocker bigint, parked text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    -- How many ids one call may pass over.
    budget bigint := 60000;
    stream_ids smallint[];
    -- After a loss, a stream's sequences no longer tell what has been read.
    in_era boolean;
    own record;
    low bigint;
    next record;
BEGIN
    SELECT array_agg(s.id ORDER BY g.place), bool_and(s.era = g.era) INTO stream_ids, in_era
    FROM unnest(streams, eras) WITH ORDINALITY g (name, era, place) LEFT JOIN @schema@.stream s ON s.name = g.name;
    FOR i IN 1 .. cardinality(txids) LOOP
        blocker := blockers[i];
        parked := NULL;
        IF budget <= 0 OR NOT in_era THEN
            RETURN NEXT;
            CONTINUE;
        END IF;
        SELECT * INTO own FROM @schema@._transaction_of(('x' || txids[i])::bit(64)::bigint);
        blocker := least(blocker, own.last_id);
        low := greatest(own.first_id, blocker - budget);
        SELECT e.id, e.ref INTO next
        FROM @schema@.event e, array_position(types, e.aggregate_type COLLATE "C") place
        WHERE e.id BETWEEN low AND blocker AND e.txid = own.txid AND place IS NOT NULL
          -- One that went to another stream is not coming, and neither is one that was skipped without a marker.
          AND coalesce((SELECT bool_and(r.stream = stream_ids[place] AND r.stream_seq > positions[place])
                        FROM @schema@._receipts r WHERE r.event = e.id AND r.lost IS NOT TRUE),
                       (SELECT true FROM @schema@._queued q WHERE q.ref = e.ref AND q.seq = e.seq LIMIT 1))
        ORDER BY e.id DESC LIMIT 1;
        budget := budget - CASE WHEN own.txid IS NULL THEN 0 ELSE greatest(blocker - coalesce(next.id, low), 0) END;
        IF next.id IS NOT NULL THEN
            blocker := next.id;
            parked := (SELECT (SELECT e.event_id FROM @schema@.event e WHERE e.ref = a.ref AND e.seq = a.seq)
                       FROM @schema@._isolated a WHERE a.ref = next.ref AND a.parked);
        ELSIF low > own.first_id THEN
            blocker := low;
        ELSIF caught_up OR own.size <= (SELECT count(*) FROM @schema@.event e
                                        WHERE e.id BETWEEN own.first_id AND own.last_id AND e.txid = own.txid) THEN
            blocker := 0;
        ELSE
            blocker := coalesce(own.first_id, blocker);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
