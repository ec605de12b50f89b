-- For events found in a compacted stream: settles the first deliveries still queued before them in
-- their aggregates, and returns how many. Those were stored, or the found ones could not have been
-- sent, and may have been replaced since. Sent again, they would replace the newer messages.
-- Their place is unknown, so their receipts have sequence 0 until an acknowledgement is marked.
CREATE OR REPLACE FUNCTION @schema@._settle_replaced(stream smallint, events bigint[], epochs integer[]) RETURNS bigint
LANGUAGE plpgsql @plan_in_order@ AS $$
DECLARE
    settled bigint;
BEGIN
    SELECT @schema@._settle(stream, array_agg(q.event), array_agg(q.generation), array_agg(newest.epoch),
                            array_agg(0::bigint)) INTO settled
    FROM (SELECT e.ref, max(e.seq) AS seq, min(f.epoch) AS epoch
          FROM unnest(events, epochs) f (id, epoch),
          LATERAL (SELECT x.ref, x.seq FROM @schema@.event x WHERE x.id = f.id LIMIT 1) e
          GROUP BY e.ref) newest,
    LATERAL (SELECT x.event, x.generation FROM @schema@.resend x
             WHERE x.ref = newest.ref AND x.seq < newest.seq AND x.epoch IS NULL
             UNION ALL
             SELECT u.event, 0 FROM @schema@._unsent u
             WHERE u.ref = newest.ref AND u.seq >= (SELECT @schema@._unsent_from(newest.ref)) AND u.seq < newest.seq OFFSET 0) q;
    RETURN settled;
END
$$;
