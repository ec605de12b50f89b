-- Records readings of some consumers of one stream, taken under `revision`: a stream_reading, and a list of
-- consumer_reading. It writes only what has changed. The result's `state` is:
--   done    they are up to date
--   more    some have receipts left to trace: call again, with these or newer readings
--   stale   settings or streams have changed, and nothing was recorded
CREATE OR REPLACE FUNCTION @schema@._prune_report(revision bigint, stream json, consumers json) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    ignored text := set_config('synchronous_commit', 'off', true);
    wanted text := @schema@._get_setting('hold_consumers');
    about @schema@.stream_reading := json_populate_record(NULL::@schema@.stream_reading, stream);
    current @schema@.stream;
    seen @schema@.consumer_reading;
    before @schema@.consumer_hold;
    known @schema@.consumer_hold;
    traced record;
    budget integer := 500;
BEGIN
    PERFORM @schema@._consumers_lock();
    SELECT * INTO current FROM @schema@.stream s WHERE s.id = about.id;
    IF NOT FOUND OR revision IS DISTINCT FROM (SELECT i.revision FROM @schema@.instance i) THEN
        RETURN json_build_object('state', 'stale');
    END IF;
    FOR seen IN SELECT * FROM json_populate_recordset(NULL::@schema@.consumer_reading, consumers) LOOP
        INSERT INTO @schema@.consumer_hold (stream, name, setting, era, stream_seq)
        VALUES (about.id, seen.name, wanted, current.era, 0) ON CONFLICT DO NOTHING;
        SELECT * INTO before FROM @schema@.consumer_hold c WHERE c.stream = about.id AND c.name = seen.name;
        known := before;
        -- While a loss is not mended, receipts name sequences that the stream may have given out again.
        IF seen.problem IS NULL AND current.state = 'ok' THEN
            traced := @schema@._trace_consumer(@schema@._follow_consumer(known, seen, about, current.era), budget,
                                               seen.filters, about);
            known := traced.known;
            budget := traced.budget;
        END IF;
        known.setting := wanted;
        known.backlog := seen.backlog;
        known.problem := seen.problem;
        known.denied := seen.denied IS TRUE;
        CONTINUE WHEN known IS NOT DISTINCT FROM before;
        UPDATE @schema@.consumer_hold c
        SET (setting, era, stream_seq, problem, capped_seq, created, deliveries, acknowledged, backlog, gone_seq,
             cleared_seq, missed, lost, denied, exhausted, sure_seq) =
            (known.setting, known.era, known.stream_seq, known.problem, known.capped_seq, known.created,
             known.deliveries, known.acknowledged, known.backlog, known.gone_seq, known.cleared_seq, known.missed,
             known.lost, known.denied, known.exhausted, known.sure_seq)
        WHERE c.stream = about.id AND c.name = seen.name;
        IF (known.missed OR known.lost) AND NOT (before.missed OR before.lost) THEN
            PERFORM @schema@._write_journal('consumer_missed', NULL, jsonb_build_object('stream', current.name, 'name', seen.name));
        END IF;
    END LOOP;
    RETURN json_build_object('state', CASE WHEN budget = 0 THEN 'more' ELSE 'done' END);
END
$$;
