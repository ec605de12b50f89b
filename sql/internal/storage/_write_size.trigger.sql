-- See the function of this name. The condition is tested at the insert, and only if the trigger is going to fire.
-- So where triggers are disabled the setting stays off, and each event writes the size itself.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger g WHERE g.tgrelid = '@schema@.transaction_size'::regclass AND g.tgname = 'write_size') THEN
        DROP TRIGGER write_size ON @schema@.transaction_size;
    END IF;
END
$$;
CREATE CONSTRAINT TRIGGER write_size AFTER INSERT ON @schema@.transaction_size INITIALLY DEFERRED FOR EACH ROW
WHEN (CASE WHEN NEW.deferred THEN set_config('@schema@.size_deferred', 'on', true) = 'on' END)
EXECUTE FUNCTION @schema@._write_size();
