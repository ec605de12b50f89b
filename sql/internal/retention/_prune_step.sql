-- One step of pruning, of a few milliseconds, in a READ COMMITTED transaction of its own.
-- With `sweep` NULL it moves the front on. Otherwise it comes back to the first leftover range that
-- ends after that id. `floors` were read under `revision` (see _prune_plan). The result's `state` is:
--   more    call again; when sweeping, with `next`. `progress` is false if the step changed nothing
--   done    the front has reached events that are too young, or the sweep its end
--   busy    another step, or a transaction that sets a hold, is under way
--   stale   settings or streams have changed: plan again
CREATE OR REPLACE FUNCTION @schema@._prune_step(revision bigint, floors bigint[], sweep bigint) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    -- What a crash takes back is pruned again.
    ignored text := set_config('synchronous_commit', 'off', true);
    -- Taken before any look at the events: all that older transactions wrote will be seen.
    snapshot pg_snapshot := pg_current_snapshot();
    limits record;
    todo @schema@.prune_leftover;
    passed_over bigint;
    result record;
    kept @schema@.prune_leftover;
    more boolean := true;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE EXCEPTION 'outbox: pruning needs READ COMMITTED' USING ERRCODE = 'invalid_transaction_state';
    ELSIF NOT pg_try_advisory_xact_lock(@schema@._prune_lock()) THEN
        RETURN json_build_object('state', 'busy');
    END IF;
    SELECT l.*, (SELECT i.revision FROM @schema@.instance i) AS revision INTO limits FROM @schema@._prune_limits() l;
    IF limits.revision IS DISTINCT FROM revision THEN
        RETURN json_build_object('state', 'stale');
    ELSIF limits.expired = '-infinity' THEN
        RETURN json_build_object('state', 'done');
    END IF;

    IF sweep IS NULL THEN
        todo.after := @schema@._prune_start();
        todo.through := @schema@._prune_reach(todo.after, limits.cutoff);
        IF todo.through IS NULL THEN
            RETURN json_build_object('state',
                                     CASE WHEN @schema@._prune_journal(limits.expired) THEN 'more' ELSE 'done' END);
        END IF;
        -- Whoever drew a lower position had its transaction id by then.
        todo.xact := pg_current_xact_id();
    ELSE
        SELECT min(n.through) FILTER (WHERE (n.stream_seq > floors[n.stream] AND n.oldest >= limits.cap) IS NOT TRUE),
               max(n.through)
        INTO todo.through, passed_over
        FROM (SELECT * FROM @schema@.prune_leftover l WHERE l.through > sweep ORDER BY l.through LIMIT 500) n;
        IF todo.through IS NULL THEN
            RETURN json_build_object('state', CASE WHEN passed_over IS NULL THEN 'done' ELSE 'more' END,
                                     'next', passed_over, 'progress', false);
        END IF;
        SELECT * INTO todo FROM @schema@.prune_leftover l WHERE l.through = todo.through;
    END IF;

    SELECT * INTO result
    FROM @schema@._prune_range(todo.after, todo.through, limits.expired, limits.cutoff, limits.cap, limits.quiet, floors);
    kept := result.kept;
    -- A transaction id from the future came with a dump, and its writers did not.
    IF todo.xact > pg_snapshot_xmin(snapshot) AND (sweep IS NULL OR todo.xact <= pg_snapshot_xmax(snapshot)) THEN
        kept := ROW(result.looked, todo.after, todo.xact, NULL::smallint, NULL::bigint, NULL::timestamptz);
    END IF;

    IF sweep IS NULL THEN
        INSERT INTO @schema@.prune_front (passed) VALUES (result.looked)
        ON CONFLICT (only_row) DO UPDATE SET passed = excluded.passed;
    ELSIF kept IS NOT DISTINCT FROM todo THEN
        RETURN json_build_object('state', 'more', 'next', result.looked, 'progress', result.pruned IS NOT NULL,
                                 'pruned', result.pruned);
    ELSIF result.looked = todo.through THEN
        DELETE FROM @schema@.prune_leftover l WHERE l.through = todo.through;
    ELSE
        UPDATE @schema@.prune_leftover l SET after = result.looked WHERE l.through = todo.through;
    END IF;
    IF kept.through IS NOT NULL THEN
        INSERT INTO @schema@.prune_leftover AS l VALUES (kept.*)
        ON CONFLICT (through) DO UPDATE SET after = least(l.after, excluded.after), xact = excluded.xact, stream = NULL;
    END IF;
    -- Judged by this step's cutoff: under steady load, one more event has always expired by the next.
    IF sweep IS NULL AND @schema@._prune_reach(result.looked, limits.cutoff) IS NULL THEN
        more := @schema@._prune_journal(limits.expired);
    END IF;
    RETURN json_build_object('state', CASE WHEN more THEN 'more' ELSE 'done' END, 'next', result.looked,
                             'progress', true, 'pruned', result.pruned);
END
$$;
