-- Lets a halted stream go on: resend all that it lost, or accept the loss. False if it is not halted.
CREATE OR REPLACE FUNCTION @schema@.resolve_loss(stream text, resend boolean) RETURNS boolean
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE @schema@.stream s
    SET state = 'mending', resend_since = CASE WHEN resend THEN '-infinity'::timestamptz ELSE 'infinity' END
    WHERE s.name = stream AND s.state = 'halted';
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM @schema@._write_journal(CASE WHEN resend THEN 'repair' ELSE 'accept_loss' END, NULL,
                                    jsonb_build_object('stream', stream));
    PERFORM @schema@._raise_revision();
    RETURN true;
END
$$;
