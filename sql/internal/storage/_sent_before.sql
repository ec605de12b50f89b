-- A time before which a misdated event was created and sent: that at which a later one of its aggregate was first
-- sent. 'infinity' if there is none yet. The distance doubles, so a long misdated run costs few lookups.
CREATE OR REPLACE FUNCTION @schema@._sent_before(ref bigint, seq bigint) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    newest bigint := (SELECT max(e.seq) FROM @schema@.event e WHERE e.ref = _sent_before.ref);
    later bigint := seq;
    sent timestamptz;
BEGIN
    WHILE later < newest LOOP
        later := least(2 * later - seq + 1, newest);
        sent := (SELECT min(r.sent_at) FROM @schema@._receipts r
                 WHERE r.event = (SELECT e.id FROM @schema@.event e WHERE e.ref = _sent_before.ref AND e.seq = later));
        IF NOT @schema@._is_misdated(sent) THEN
            RETURN sent;
        END IF;
    END LOOP;
    RETURN 'infinity';
END
$$;
