-- Why changes may be missing, given `facts` from sql/queries/capture_describe.sql; NULL if none are. The facts must be
-- older than this call's snapshot, or a slot that another reader has just advanced would count as a gap.
-- `keeps_slot` says whether what the slot still holds can be read once the gap is accepted.
CREATE OR REPLACE FUNCTION @schema@._capture_gap(name text, facts jsonb, OUT cause text, OUT keeps_slot boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    own @schema@.capture := (SELECT c FROM @schema@.capture c WHERE c.name = _capture_gap.name);
    slot jsonb := nullif(facts -> 'slot', 'null');
    version text := facts #>> '{publication, version}';
BEGIN
    cause := CASE
        WHEN own.identity <> facts ->> 'identity' THEN format(
            'the source is %s, but the capture began on %s: the source was restored from a dump or upgraded, or '
            'this is another one, which needs its own --name', facts ->> 'identity', own.identity)
        WHEN own.stored_lsn IS NOT NULL AND slot IS NULL THEN format(
            'the slot %s is gone from the source: it was dropped, or a restore or failover left it behind', own.slot)
        WHEN (slot ->> 'lost')::boolean THEN format(
            'the source has invalidated the slot %s (%s)', own.slot,
            coalesce(slot ->> 'reason', 'it fell further behind than max_slot_wal_keep_size, or met a recovery conflict'))
        WHEN version IS NULL THEN format('the publication %s was dropped', own.publication)
        WHEN split_part(version, '.', 1) <> split_part(own.published, '.', 1)
            THEN format('the publication %s was dropped and made again', own.publication)
        ELSE (SELECT r.gap FROM @schema@.capture_report r WHERE r.name = own.name AND r.lasting) END;
    keeps_slot := cause IS NULL;
    cause := coalesce(cause, CASE
        WHEN (slot ->> 'confirmed')::pg_lsn > own.stored_lsn THEN format(
            'the slot %s is at %s, beyond the %s that the outbox has stored: it was advanced or made again, something '
            'else has read from it, or the outbox was restored', own.slot, slot ->> 'confirmed', own.stored_lsn)
        WHEN version <> own.published THEN format('the publication %s was altered', own.publication) END,
        (SELECT 'table ' || t.aggregate_type || ' ' || x.what
         FROM @schema@.captured t
         LEFT JOIN jsonb_array_elements(facts -> 'tables') n (now) ON n.now ->> 'aggregate_type' = t.aggregate_type,
         LATERAL (SELECT CASE WHEN n.now IS NULL THEN 'was dropped'
                              WHEN (n.now ->> 'usurped')::boolean THEN 'was renamed, and another table has its name'
                              WHEN n.now -> 'member' <> t.described -> 'member'
                                  THEN format('is or was outside the publication %s', own.publication)
                              WHEN n.now ->> 'flaw' IS NOT NULL THEN 'now ' || (n.now ->> 'flaw')
                              WHEN n.now -> 'key' <> t.described -> 'key' THEN 'has a new primary key' END) x (what)
         WHERE t.capture = own.name AND x.what IS NOT NULL LIMIT 1));
END
$$;
