-- How many events in a run's scope a stream has lost for good, by --accept-loss or on_loss: all of
-- their receipts are void, and no resend is queued.
CREATE OR REPLACE FUNCTION @schema@._verify_given_up(run uuid, stream smallint) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    scope @schema@.verify_run := @schema@._verify_scope(run);
BEGIN
    RETURN (SELECT count(DISTINCT r.event) FROM @schema@._void_receipts r,
            LATERAL (SELECT x.ref, x.seq, x.aggregate_type, x.aggregate_id FROM @schema@.event x
                     WHERE x.id = r.event LIMIT 1) e
            WHERE r.stream = _verify_given_up.stream AND r.sent_at >= coalesce(scope.since, '-infinity')
              AND @schema@._verify_covers(scope, e.aggregate_type, e.aggregate_id)
              AND (@schema@._last_receipt(r.event)).event IS NULL
              AND (SELECT true FROM @schema@._resends q WHERE q.ref = e.ref AND q.seq = e.seq) IS NULL);
END
$$;
