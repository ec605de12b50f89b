-- Stops all sending until an operator calls outbox.confirm.
CREATE OR REPLACE FUNCTION outbox.home_raise_doubt(evidence text, tied boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM outbox.note('doubt', NULL, jsonb_build_object('reason', evidence));
    UPDATE outbox.standing SET doubt = evidence, tied = home_raise_doubt.tied, confirmed = false;
    PERFORM outbox.revise();
    PERFORM outbox.make_durable();
END
$$;
