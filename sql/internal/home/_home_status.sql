-- The member `home` of outbox.status(), and of a heartbeat's answer.
CREATE OR REPLACE FUNCTION @schema@._home_status() RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    state text := @schema@._home_standing();
BEGIN
    IF state <> 'doubt' THEN
        RETURN jsonb_build_object('state', state, 'problem', NULL, 'remedy', NULL);
    END IF;
    RETURN jsonb_build_object(
        'state', state,
        'problem', 'nothing is sent, because this database may be a copy of the outbox: ' || @schema@._home_doubt(),
        'remedy', 'If it replaces the original, run `outboxd confirm moved`. If it is a copy beside the original, run '
                  '`outboxd confirm copy --set stream=NAME`, or with --same-stream.');
END
$$;
