-- Records messages of this source that are known to be in a stream, by read-back or by an
-- acknowledgement whose mark may have been lost. Returns NULL if the era has passed, else:
--   marked      how many of them were still queued
--   new_epoch   set if one is unknown here and was not pruned: the database has gone back in time
--   displaced   a receipt whose place in the stream one of them holds: the stream has lost data
-- With `read_after`, they are all of this source's messages from after that sequence to their last.
CREATE OR REPLACE FUNCTION @schema@._record_found(stream smallint, era integer, event_ids uuid[], generations integer[],
                                                  epochs integer[], stream_seqs bigint[], created_ats timestamptz[],
                                                  read_after bigint)
RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ @plan_nested_loops@ AS $$
DECLARE
    seen record;
    marked bigint := 0;
    started integer;
    displaced json;
    read_through bigint := stream_seqs[cardinality(stream_seqs)];
BEGIN
    IF NOT @schema@._lock_era(stream, era) THEN
        RETURN NULL;
    END IF;
    WITH given AS MATERIALIZED (
        SELECT * FROM (SELECT unnest(event_ids), unnest(generations), unnest(epochs), unnest(stream_seqs), unnest(created_ats))
                      u (event_id, generation, epoch, stream_seq, created_at)
    ), placed AS MATERIALIZED (
        -- The receipts for their places. Most messages match theirs, which is cheaper to see from this side.
        SELECT r.stream_seq, r.generation, e.event_id, e.created_at, e.given_id
        FROM (SELECT DISTINCT unnest(stream_seqs) & -256) block (first),
        LATERAL (SELECT * FROM @schema@._receipts_between(stream, block.first, block.first + 255) OFFSET 0) r,
        LATERAL (SELECT x.event_id, x.created_at, x.given_id FROM @schema@.event x WHERE x.id = r.event LIMIT 1) e
        WHERE (r.stream_seq IN (SELECT g.stream_seq FROM given g)) IS TRUE
    ), m AS MATERIALIZED (
        SELECT g.*, (SELECT e.id FROM @schema@._event_of(g.event_id, g.created_at) e) AS event FROM given g
        WHERE ((g.stream_seq, g.event_id, g.generation, g.created_at)
               IN (SELECT p.stream_seq, p.event_id, p.generation, p.created_at FROM placed p)) IS NOT TRUE
    ), news AS MATERIALIZED (
        SELECT * FROM m WHERE (SELECT true FROM @schema@._receipts r WHERE r.event = m.event AND r.generation = m.generation
                               AND (SELECT (SELECT q.generation FROM @schema@.resend q
                                            WHERE q.ref = e.ref AND q.seq = e.seq)
                                    FROM @schema@.event e WHERE e.id = m.event) IS DISTINCT FROM m.generation) IS NULL
    )
    SELECT array_agg(n.event) FILTER (WHERE n.event IS NOT NULL) AS events,
           array_agg(n.generation) FILTER (WHERE n.event IS NOT NULL) AS generations,
           array_agg(n.epoch) FILTER (WHERE n.event IS NOT NULL) AS epochs,
           array_agg(n.stream_seq) FILTER (WHERE n.event IS NOT NULL) AS stream_seqs,
           -- An unknown event used up its epoch; a known one shows that its epoch had begun.
           max(n.epoch + (n.event IS NULL AND n.created_at > (SELECT p.through FROM @schema@.pruned p))::integer) AS epoch,
           -- Events are told apart as _event_of does.
           (SELECT min(p.stream_seq) FROM placed p
            WHERE ((p.stream_seq, p.event_id) IN (SELECT g.stream_seq, g.event_id FROM given g)) IS NOT TRUE
               OR p.given_id AND ((p.stream_seq, p.created_at) IN (SELECT g.stream_seq, g.created_at FROM given g)) IS NOT TRUE
           ) AS displaced_seq
    INTO seen FROM news n;

    IF seen.displaced_seq IS NOT NULL THEN
        SELECT json_build_object('stream_seq', r.stream_seq, 'generation', r.generation,
                                 'event_id', (SELECT e.event_id FROM @schema@.event e WHERE e.id = r.event))
        INTO displaced FROM @schema@._receipts_between(stream, seen.displaced_seq, seen.displaced_seq) r
        ORDER BY r.sent_at LIMIT 1;
    END IF;
    IF seen.events IS NOT NULL THEN
        marked := @schema@._settle(stream, seen.events, seen.generations, seen.epochs, seen.stream_seqs);
        IF (SELECT s.compacted FROM @schema@.stream s WHERE s.id = _record_found.stream) THEN
            marked := marked + @schema@._settle_replaced(stream, seen.events, seen.epochs);
        END IF;
    END IF;
    -- The lock lets only one of several publishers start the epoch.
    PERFORM FROM @schema@.instance i WHERE i.epoch < seen.epoch FOR UPDATE;
    IF FOUND THEN
        started := @schema@.new_epoch('the stream holds events that the database does not know', seen.epoch);
    END IF;
    -- So that a read-back that is cut short is not repeated from its start. A displaced receipt must
    -- be found again if the caller dies before it has declared the loss.
    IF read_after IS NOT NULL AND displaced IS NULL THEN
        UPDATE @schema@.checkpoint c SET stream_seq = read_through
        WHERE c.stream = _record_found.stream AND c.lane = ANY (ARRAY(
            SELECT x.lane FROM @schema@.checkpoint x
            WHERE x.stream = _record_found.stream AND x.stream_seq >= read_after AND x.stream_seq < read_through
            FOR UPDATE SKIP LOCKED));
        -- Other publishers' marks wait for this commit. What a crash takes back is read again, from the old checkpoint.
        PERFORM set_config('synchronous_commit', 'off', true) WHERE started IS NULL;
    END IF;
    RETURN json_build_object('marked', marked, 'new_epoch', started, 'displaced', displaced);
END
$$;
