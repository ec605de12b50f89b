-- One bounded step of the replay whose turn it is. Returns 'idle' if there is none, 'waiting' if
-- its last batch is still going out, else 'moved'.
--
-- Within an aggregate a resend goes ahead of live events. So a batch is queued only when the
-- aggregates of the last one have also sent the live events that waited behind it.
CREATE OR REPLACE FUNCTION @schema@._replay_step() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    batch_size constant integer := 500;
    job @schema@.replay_job;
    step record;
    compacted boolean;
    last_type text;
    through bigint[] := '{}';
    refs bigint[] := '{}';
BEGIN
    SELECT * INTO job FROM @schema@.replay_job j ORDER BY j.stepped_at LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 'idle';
    END IF;
    PERFORM set_config('synchronous_commit', 'off', true);

    -- A parked aggregate keeps its resends for later, and does not hold up the others.
    SELECT coalesce(array_agg(w.ref), '{}'), min(a.reason) INTO job.awaiting, job.last_error
    FROM unnest(job.awaiting) w (ref)
    LEFT JOIN LATERAL (SELECT x.parked, x.reason FROM @schema@._isolated x WHERE x.ref = w.ref LIMIT 1) a ON true
    WHERE a.parked IS NOT TRUE AND @schema@._first_queued(w.ref) <= job.awaited;
    IF job.awaiting <> '{}' THEN
        UPDATE @schema@.replay_job j SET stepped_at = clock_timestamp(), awaiting = job.awaiting,
                                       last_error = job.last_error WHERE j.id = job.id;
        RETURN 'waiting';
    END IF;

    -- A publisher may have learnt that a stream is compacted only when it came to send that batch.
    IF EXISTS (SELECT FROM @schema@.stream s WHERE s.compacted) THEN
        SELECT coalesce(array_agg(successor.id), '{}'), coalesce(array_agg(sent.ref), '{}') INTO through, refs
        FROM (SELECT e.ref, e.aggregate_type, max(e.seq) AS seq FROM unnest(job.plain) p (id),
              LATERAL (SELECT x.ref, x.seq, x.aggregate_type FROM @schema@.event x WHERE x.id = p.id LIMIT 1) e
              GROUP BY 1, 2) sent,
        LATERAL (SELECT x.id FROM @schema@.event x
                 WHERE x.ref = sent.ref AND x.seq > sent.seq AND (x.skipped_at IS NULL OR x.marker IS NOT NULL)
                 ORDER BY x.seq LIMIT 1) successor
        WHERE (@schema@._stream_of(sent.aggregate_type)).compacted;
    END IF;
    IF through <> '{}' THEN
        PERFORM @schema@._requeue(through, true);
        UPDATE @schema@.replay_job j SET plain = '{}', awaiting = refs, awaited = @schema@._last_position() WHERE j.id = job.id;
        RETURN 'moved';
    ELSIF job.passed >= job.last THEN
        PERFORM @schema@._replay_end(job.id, 'replay_finished');
        RETURN 'moved';
    END IF;

    job.done := job.queued;
    job.plain := '{}';
    FOR step IN
        SELECT b.*, r.*, (SELECT true FROM @schema@._queued q WHERE b.selected AND q.ref = b.ref AND q.seq = b.seq) AS queued
        FROM @schema@._replay_batch(job) b,
        LATERAL (SELECT min(x.sent_at) AS first_sent_at, max(x.sent_at) AS last_sent_at
                 FROM @schema@._receipts x WHERE b.selected AND x.event = b.id) r
    LOOP
        IF step.first_sent_at <= job.created_at THEN
            IF step.aggregate_type IS DISTINCT FROM last_type THEN
                last_type := step.aggregate_type;
                compacted := (@schema@._stream_of(last_type)).compacted;
            END IF;
            IF step.queued AND (SELECT a.parked FROM @schema@._isolated a WHERE a.ref = step.ref) IS NOT TRUE THEN
                -- Another resend of it is under way, and may overtake the ones before it. Go after that.
                refs := refs || step.ref;
                EXIT;
            ELSIF NOT compacted THEN
                job.plain := job.plain || step.id;
            -- Otherwise an earlier batch has carried on through this event.
            ELSIF step.last_sent_at <= job.created_at THEN
                through := through || step.id;
            END IF;
            refs := refs || step.ref;
            job.queued := job.queued + 1;
        END IF;
        job.passed := step.key;
        EXIT WHEN cardinality(refs) >= batch_size;
    END LOOP;
    IF NOT FOUND THEN
        job.passed := job.last;
    END IF;

    PERFORM @schema@._requeue(job.plain, false) WHERE job.plain <> '{}';
    PERFORM @schema@._requeue(through, true) WHERE through <> '{}';
    UPDATE @schema@.replay_job j
    SET stepped_at = clock_timestamp(), passed = job.passed, queued = job.queued, done = job.done, last_error = NULL,
        awaiting = ARRAY(SELECT DISTINCT unnest(refs)), awaited = @schema@._last_position(), plain = job.plain
    WHERE j.id = job.id;
    RETURN 'moved';
END
$$;
