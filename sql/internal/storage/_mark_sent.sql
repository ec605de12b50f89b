-- Marks deliveries sent. It needs no lease, since an acknowledgement is a fact whoever reports it.
-- False if nothing was recorded because the server restarted or the stream has lost data since.
CREATE OR REPLACE FUNCTION @schema@._mark_sent(boot bigint, stream smallint, era integer, row_ids tid[],
                                               positions bigint[], events bigint[], generations integer[],
                                               epochs integer[], stream_seqs bigint[]) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    -- A mark that a crash takes back is found again by read-back.
    ignored text := set_config('synchronous_commit', 'off', true);
    deleted bigint := 0;
BEGIN
    IF NOT @schema@._lock_era(stream, era) OR boot IS DISTINCT FROM (SELECT b.id FROM @schema@._boot_id b) THEN
        RETURN false;
    END IF;
    -- The usual case: first deliveries, whose rows are still where the fetch saw them.
    IF 0 = ALL (generations) THEN
        DELETE FROM @schema@.queue q WHERE q.ctid = ANY (row_ids) AND (q.pos IN (SELECT unnest(positions))) IS TRUE;
        GET DIAGNOSTICS deleted = ROW_COUNT;
    END IF;
    IF deleted = cardinality(positions) THEN
        INSERT INTO @schema@.receipt (event, stream_seq, sent_at, generation, epoch, stream)
        SELECT unnest(events), unnest(stream_seqs), now(), 0, unnest(epochs), _mark_sent.stream;
    ELSE
        PERFORM @schema@._settle(stream, events, generations, epochs, stream_seqs);
    END IF;
    RETURN true;
END
$$;
