-- Moves a consumer's position in one aggregate from `reached` to `wanted`, and remembers where it left an epoch.
CREATE OR REPLACE FUNCTION @schema@._save_acceptance(wanted @schema@.acceptance, reached @schema@.acceptance) RETURNS void
LANGUAGE plpgsql @plan_by_index@ AS $$
BEGIN
    UPDATE @schema@.acceptance a
    SET seq = wanted.seq, epoch = wanted.epoch, event_id = wanted.event_id,
        former = CASE WHEN wanted.epoch <= reached.epoch OR wanted.epoch = 1 THEN reached.former
                      -- A position that a seek or an older schema left says nothing of the epochs before it.
                      WHEN reached.former IS NULL AND reached.epoch > 1 THEN NULL
                      ELSE coalesce(reached.former, '{}') || jsonb_build_object(reached.epoch, reached.seq) END
    WHERE (a.consumer, a.source, a.aggregate_type, a.aggregate_id)
        = (wanted.consumer, wanted.source, wanted.aggregate_type, wanted.aggregate_id);
END
$$;
