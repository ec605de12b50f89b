-- Stops all sending until an operator calls outbox.confirm.
CREATE OR REPLACE FUNCTION @schema@._home_raise_doubt(evidence text, tied boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @schema@._write_journal('doubt', NULL, jsonb_build_object('reason', evidence));
    UPDATE @schema@.standing SET doubt = evidence, tied = _home_raise_doubt.tied, confirmed = false;
    PERFORM @schema@._raise_revision();
    PERFORM @schema@._make_durable();
END
$$;
