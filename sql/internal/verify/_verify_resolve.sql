-- Repairs or accepts a batch of a run's findings, after the id `passed`. Either way the receipts of
-- missing messages become void, and wrong messages get a waiver. With `resend`, each aggregate is
-- queued again from its first finding on, in the same transaction as any of its findings is
-- resolved, so that stopping half-way hides nothing.
-- An unerased message gets its marker either way, and stays open until the caller has deleted it.
-- Returns the id to go on from (0 at the end), and how many findings and queued events that made.
CREATE OR REPLACE FUNCTION @schema@._verify_resolve(run uuid, passed bigint, resend boolean,
                                                    OUT reached bigint, OUT resolved bigint, OUT queued bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    s @schema@.suspect;
    first_bad @schema@.suspect;
    named uuid[];
    closed bigint[];
BEGIN
    PERFORM @schema@._verify_scope(run);
    SELECT 0, 0, 0 INTO reached, resolved, queued;
    FOR s IN
        SELECT * FROM @schema@.suspect x WHERE x.run = _verify_resolve.run AND x.id > passed AND x.kind IS NOT NULL
        ORDER BY x.id LIMIT 1000
    LOOP
        reached := s.id;
        resolved := resolved + 1;
        named := named || s.event_id;
        IF s.kind = 'unerased' THEN
            queued := queued + @schema@._verify_replace(s);
            CONTINUE;
        END IF;
        closed := closed || s.id;
        IF s.kind <> 'missing' THEN
            INSERT INTO @schema@.waiver VALUES (s.stream, s.stream_seq, s.event_id) ON CONFLICT DO NOTHING;
        END IF;
        IF s.kind <> 'duplicated' THEN
            -- Also where the waived message stood in for an absent one. An event that never had a
            -- receipt gets a void one.
            PERFORM @schema@._void_receipt(absent.id, s.generation, (SELECT i.epoch FROM @schema@.instance i), absent.stream)
            FROM (SELECT e.id, o.stream FROM @schema@._verify_same_event(s, s.event) o, @schema@.event e
                  WHERE o.sign = 'absent' AND o.generation = s.generation AND e.id = s.event LIMIT 1 FOR KEY SHARE OF e) absent;
        END IF;
        IF resend THEN
            SELECT * INTO first_bad FROM @schema@.suspect x
            WHERE x.ref = s.ref AND x.run = s.run AND x.kind IS NOT NULL ORDER BY x.seq, x.id LIMIT 1;
            IF FOUND AND NOT first_bad.resent THEN
                -- `through` carries a longer aggregate on to its end.
                queued := queued + @schema@._requeue(ARRAY(
                    SELECT e.id FROM @schema@.event e WHERE e.ref = s.ref AND e.seq >= first_bad.seq
                    ORDER BY e.seq LIMIT 20000), true);
                UPDATE @schema@.suspect x SET resent = true WHERE x.run = s.run AND x.id = first_bad.id;
            END IF;
        END IF;
        EXIT WHEN queued >= 5000;
    END LOOP;
    IF resolved > 0 THEN
        PERFORM @schema@._verify_close(run, closed);
        PERFORM @schema@._write_journal(CASE WHEN resend THEN 'repair' ELSE 'accept_loss' END, NULL,
                                        jsonb_build_object('event_ids', named, 'queued', queued));
        PERFORM @schema@._raise_revision();
    END IF;
END
$$;
