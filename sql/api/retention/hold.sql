-- Keeps the events created at or after `since` from pruning, until release or retention_max. Calling it
-- again moves the hold. Pruning waits from now until the caller's transaction ends.
CREATE OR REPLACE FUNCTION @schema@.hold(name text, since timestamptz DEFAULT now()) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gone timestamptz;
BEGIN
    PERFORM @schema@._check_name('name', name);
    IF since IS NULL OR since = 'infinity' THEN
        PERFORM @schema@._reject('since', 'must be a time, or -infinity for all that is kept');
    END IF;
    -- Waits for a step of pruning that is under way, so that none acts on the holds as they were.
    PERFORM pg_advisory_xact_lock_shared(@schema@._prune_lock());
    gone := (SELECT p.through FROM @schema@.pruned p);
    IF since = '-infinity' THEN
        since := least(now(), (SELECT min(o.created_at)
                               FROM (SELECT e.created_at FROM @schema@.event e ORDER BY e.id LIMIT 500) o));
    ELSIF since <= gone THEN
        RAISE WARNING 'outbox: events created up to % may have been pruned already', gone;
    END IF;

    UPDATE @schema@.named_hold h SET since = hold.since, capped = h.capped AND hold.since <= gone
    WHERE h.name = hold.name;
    IF NOT FOUND THEN
        IF (SELECT count(*) FROM @schema@.named_hold) >= 1024 THEN
            PERFORM @schema@._reject('name', 'would be hold number 1025, and the limit is 1024');
        END IF;
        INSERT INTO @schema@.named_hold (name, since) VALUES (hold.name, hold.since)
        ON CONFLICT ON CONSTRAINT named_hold_pkey DO UPDATE SET since = excluded.since;
        PERFORM @schema@._write_journal('hold', NULL, jsonb_build_object('name', name, 'since', @schema@._audit_time(since)));
    END IF;
END
$$;
