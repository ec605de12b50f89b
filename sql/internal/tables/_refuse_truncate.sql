-- The TRUNCATE trigger of a tracked table and of each of its partitions. A partition that was
-- detached keeps this trigger but loses the row trigger, and may be truncated. So may any table in a test database,
-- whose settings the same statement may be emptying.
CREATE OR REPLACE FUNCTION @schema@._refuse_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger g WHERE g.tgrelid = TG_RELID AND g.tgname = '@schema@_track')
       AND @schema@._kept_settings() #>> '{settings, allow_reset}' IS DISTINCT FROM 'true' THEN
        RAISE EXCEPTION 'outbox: % is tracked, and TRUNCATE would leave no trace of its rows', TG_RELID::regclass
            USING ERRCODE = 'feature_not_supported',
                  HINT = 'Use DELETE, which emits an event for each row, or call @schema@.untrack first.';
    END IF;
    RETURN NULL;
END
$$;
