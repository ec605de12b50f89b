-- Whether acknowledgements from this era of a stream may be recorded. If so, no loss can be
-- declared before the transaction ends, so none of them escapes being voided.
CREATE OR REPLACE FUNCTION @schema@._lock_era(stream smallint, era integer) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    LOCK TABLE @schema@.stream IN ROW SHARE MODE;
    RETURN EXISTS (SELECT FROM @schema@.stream s WHERE s.id = stream AND s.era = _lock_era.era AND s.state = 'ok');
END
$$;
