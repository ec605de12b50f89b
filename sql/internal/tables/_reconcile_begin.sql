-- Call it before a table is compared with its copy, and give the result to _record_reconcile.
CREATE OR REPLACE FUNCTION @schema@._reconcile_begin(rel regclass) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entry @schema@.tracked := @schema@._tracked_table(rel);
    usurper regclass := @schema@._usurper(entry);
BEGIN
    IF usurper IS NOT NULL THEN
        RAISE EXCEPTION 'outbox: the tracked table is now %, and % is another one, whose changes are not recorded', rel, usurper
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'outboxd doctor gives the remedy.';
    END IF;
    PERFORM @schema@._look_at_table(entry.aggregate_type);
    RETURN coalesce((SELECT @schema@._audit_time(u.until) FROM @schema@.untraced u
                     WHERE u.aggregate_type = entry.aggregate_type AND NOT u.cleared), 'none');
END
$$;
