-- Stores snapshots or deletions of a tracked table's rows. The caller holds a lock that keeps each row's writers out.
CREATE OR REPLACE FUNCTION @schema@._store_rows(rel regclass, deleted boolean, ids text[], payloads text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_type text := (@schema@._tracked_table(rel, true)).aggregate_type;
    allowed boolean;
BEGIN
    allowed := @schema@._only_for('_backfill_step', '_repair_row');
    PERFORM @schema@._store_events(ARRAY[own_type], ids, ARRAY[CASE WHEN deleted THEN 'deleted' ELSE 'snapshot' END], payloads);
END
$$;
