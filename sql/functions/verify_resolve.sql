-- Repairs or accepts a batch of a run's findings, after the id `passed`. Either way the receipts of
-- missing messages become void, and wrong messages get a waiver. With `resend`, each aggregate is
-- queued again from its first finding on, in the same transaction as any of its findings is
-- resolved, so that stopping half-way hides nothing.
-- An unerased message gets its marker either way, and stays open until the caller has deleted it.
-- Returns the id to go on from (0 at the end), and how many findings and queued events that made.
-- Access: operator
CREATE OR REPLACE FUNCTION outbox.verify_resolve(run uuid, passed bigint, resend boolean,
                                                 OUT reached bigint, OUT resolved bigint, OUT queued bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    s outbox.suspect;
    first_bad outbox.suspect;
    named uuid[];
    closed bigint[];
BEGIN
    PERFORM outbox.verify_scope(run);
    SELECT 0, 0, 0 INTO reached, resolved, queued;
    FOR s IN
        SELECT * FROM outbox.suspect x WHERE x.run = verify_resolve.run AND x.id > passed AND x.kind IS NOT NULL
        ORDER BY x.id LIMIT 1000
    LOOP
        reached := s.id;
        resolved := resolved + 1;
        named := named || s.event_id;
        IF s.kind = 'unerased' THEN
            queued := queued + outbox.verify_replace(s);
            CONTINUE;
        END IF;
        closed := closed || s.id;
        IF s.kind <> 'missing' THEN
            INSERT INTO outbox.waiver VALUES (s.stream, s.stream_seq, s.event_id) ON CONFLICT DO NOTHING;
        END IF;
        IF s.kind <> 'duplicated' THEN
            -- Also where the waived message stood in for an absent one. An event that never had a
            -- receipt gets a void one.
            INSERT INTO outbox.receipt (event, stream_seq, sent_at, generation, epoch, stream, lost)
            SELECT e.id, 0, now(), o.generation, (SELECT i.epoch FROM outbox.instance i), o.stream, true
            FROM outbox.verify_kin(s, s.event) o, outbox.event e
            WHERE o.sign = 'absent' AND o.generation = s.generation AND e.id = s.event LIMIT 1 FOR KEY SHARE OF e
            ON CONFLICT (event, generation) DO UPDATE SET lost = true;
        END IF;
        IF resend THEN
            SELECT * INTO first_bad FROM outbox.suspect x
            WHERE x.ref = s.ref AND x.run = s.run AND x.kind IS NOT NULL ORDER BY x.seq, x.id LIMIT 1;
            IF FOUND AND NOT first_bad.resent THEN
                -- `through` carries a longer aggregate on to its end.
                queued := queued + outbox.requeue(ARRAY(
                    SELECT e.id FROM outbox.event e WHERE e.ref = s.ref AND e.seq >= first_bad.seq
                    ORDER BY e.seq LIMIT 20000), true);
                UPDATE outbox.suspect x SET resent = true WHERE x.run = s.run AND x.id = first_bad.id;
            END IF;
        END IF;
        EXIT WHEN queued >= 5000;
    END LOOP;
    IF resolved > 0 THEN
        PERFORM outbox.verify_close(run, closed);
        PERFORM outbox.note(CASE WHEN resend THEN 'repair' ELSE 'accept_loss' END, NULL,
                            jsonb_build_object('event_ids', named, 'queued', queued));
        PERFORM outbox.revise();
    END IF;
END
$$;
