-- The outbox's half of untrack: forgets a table that the caller owns, or that was dropped.
CREATE OR REPLACE FUNCTION @schema@._delist_table(rel regclass) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT c.relowner FROM pg_class c WHERE c.oid = rel);
    entry @schema@.tracked;
BEGIN
    IF NOT pg_has_role(@schema@._caller(), owner, 'USAGE') THEN
        RAISE EXCEPTION 'outbox: only the owner of % can untrack it', rel USING ERRCODE = '42501';
    END IF;
    -- In the order of _look_at_table.
    PERFORM FROM @schema@.table_memory m JOIN @schema@.tracked t USING (aggregate_type)
    WHERE t.rel = _delist_table.rel FOR UPDATE OF m;
    DELETE FROM @schema@.tracked t WHERE t.rel = _delist_table.rel RETURNING * INTO entry;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM @schema@._remember_choice(entry.aggregate_type, entry.choice);
    DELETE FROM @schema@.backfill WHERE aggregate_type = entry.aggregate_type;
    DELETE FROM @schema@.backfill_range WHERE aggregate_type = entry.aggregate_type;
    DELETE FROM @schema@.reconciled WHERE aggregate_type = entry.aggregate_type;
    IF owner <> (SELECT p.proowner FROM pg_proc p WHERE p.oid = '@schema@._capture_change'::regproc)
       AND NOT EXISTS (SELECT FROM @schema@.tracked t JOIN pg_class c ON c.oid = t.rel
                       WHERE c.relowner = owner AND t.adopted = entry.adopted) THEN
        EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM %s',
                       array_to_string(@schema@._trigger_functions(entry.adopted), ', '), owner);
    END IF;
    PERFORM @schema@._write_journal('untrack', NULL, jsonb_build_object('table', entry.aggregate_type));
    RETURN true;
END
$$;
