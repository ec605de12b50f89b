-- A reader's look at the source. Returns the gap that it must stop at, whether someone waits for it to advance,
-- and the tables with rows to read again. `token` is the one that the facts' list of tables was read with.
CREATE OR REPLACE FUNCTION @schema@._capture_report(name text, token bigint, facts jsonb) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_by_index@ AS $$
DECLARE
    -- The gap first: if the tables change in between, the token shows it.
    cause text := (@schema@._capture_gap(name, facts)).cause;
    own @schema@.capture := (SELECT c FROM @schema@.capture c WHERE c.name = _capture_report.name);
    report @schema@.capture_report;
BEGIN
    PERFORM @schema@._capture_guard();
    IF own.token IS DISTINCT FROM token THEN
        PERFORM @schema@._capture_fenced(name);
    END IF;
    -- A command with a wrong --source-url must not speak for the reader that has the right one.
    IF own.identity <> facts ->> 'identity'
       AND EXISTS (SELECT FROM @schema@.capture_report r WHERE r.name = own.name
           AND r.seen_at > now() - interval '10 s') THEN
        RETURN json_build_object('gap', cause);
    END IF;
    PERFORM set_config('synchronous_commit', 'off', true);
    IF cause IS NULL THEN
        PERFORM @schema@._capture_notice(name, facts);
    END IF;
    SELECT * INTO report FROM @schema@.capture_report r WHERE r.name = own.name FOR UPDATE;
    IF cause IS NULL AND (report.mark_lsn IS NULL OR own.stored_lsn >= report.mark_lsn) THEN
        report.through := coalesce(report.mark_time, report.through);
        report.mark_lsn := facts ->> 'lsn';
        report.mark_time := facts ->> 'time';
        report.through := CASE WHEN own.stored_lsn >= report.mark_lsn THEN report.mark_time ELSE report.through END;
    END IF;
    UPDATE @schema@.capture_report r
    SET seen_at = now(), source_lsn = (facts ->> 'lsn')::pg_lsn, limit_bytes = (facts ->> 'limit_bytes')::bigint,
        retained_bytes = (facts #>> '{slot, retained_bytes}')::bigint,
            safe_bytes = (facts #>> '{slot, safe_bytes}')::bigint,
        gap = CASE WHEN r.lasting THEN r.gap ELSE cause END,
        through = report.through, mark_lsn = report.mark_lsn, mark_time = report.mark_time
    WHERE r.name = own.name;
    DELETE FROM @schema@.capture_time t WHERE t.capture = own.name AND t.last_id = ANY (ARRAY(
        SELECT o.last_id FROM (SELECT * FROM @schema@.capture_time x WHERE x.capture = own.name ORDER BY x.last_id
                               LIMIT CASE WHEN (SELECT y.stored_at FROM @schema@.capture_time y WHERE y.capture = own.name
                                                ORDER BY y.last_id LIMIT 1) < (SELECT p.through FROM @schema@.pruned p)
                                          THEN 5000 ELSE 0 END) o
        WHERE o.stored_at < (SELECT p.through FROM @schema@.pruned p)));
    RETURN json_build_object(
        'gap', cause, 'wanted', report.wanted_until > now(), 'stored_lsn', own.stored_lsn,
        'rereads', ARRAY(SELECT t.aggregate_type FROM @schema@.captured t WHERE t.capture = own.name AND (
            SELECT true FROM @schema@.capture_reread q WHERE q.aggregate_type = t.aggregate_type LIMIT 1)));
END
$$;
