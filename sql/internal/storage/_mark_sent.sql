-- Marks deliveries sent. It needs no lease, since an acknowledgement is a fact whoever reports it.
-- False if nothing was recorded because the server restarted or the stream has lost data since.
CREATE OR REPLACE FUNCTION @schema@._mark_sent(boot bigint, stream smallint, era integer, events bigint[], refs bigint[],
                                               generations integer[], epochs integer[], stream_seqs bigint[])
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    -- A mark that a crash takes back is found again by read-back.
    ignored text := set_config('synchronous_commit', 'off', true);
BEGIN
    IF NOT @schema@._lock_era(stream, era) OR boot IS DISTINCT FROM (SELECT b.id FROM @schema@._boot_id b) THEN
        RETURN false;
    END IF;
    PERFORM @schema@._settle(stream, events, generations, epochs, stream_seqs, refs);
    -- So that a fetch of an isolated aggregate does not walk through all that it has sent. It moves by 64 or more,
    -- to leave few dead rows.
    IF EXISTS (SELECT FROM @schema@.isolated) THEN
        UPDATE @schema@.isolated a SET unsent_from = coalesce(
            (SELECT u.seq FROM @schema@._unsent u WHERE u.ref = a.ref AND u.seq >= a.unsent_from ORDER BY u.seq LIMIT 1),
            (SELECT max(e.seq) + 1 FROM @schema@.event e WHERE e.ref = a.ref), a.unsent_from)
        WHERE a.ref = ANY (ARRAY(
            SELECT x.ref FROM @schema@.isolated x
            WHERE x.ref = ANY (refs) AND (
                SELECT (SELECT true FROM @schema@._unsent u WHERE u.event = e.id) IS NULL
                FROM @schema@.event e WHERE e.ref = x.ref AND e.seq >= x.unsent_from + 64 ORDER BY e.seq LIMIT 1)
            FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN true;
END
$$;
