-- Makes this database the home of a new source, which owes nothing to the streams of the old one.
CREATE OR REPLACE FUNCTION outbox.home_start_anew() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE outbox.setting s SET value = outbox.new_source() WHERE s.name = 'source';
    -- verify and erase take the former sources from these entries, and those are the original's.
    DELETE FROM outbox.journal j WHERE outbox.changes_source(j);
    PERFORM outbox.forget_nats();
    DELETE FROM outbox.consumer_hold;
    DELETE FROM outbox.checkpoint;
    DELETE FROM outbox.stream;
    UPDATE outbox.instance SET installed_at = now(), epoch = 1, inherited_through = 0, revision = revision + 1;
    PERFORM outbox.enlist_streams();
    PERFORM outbox.home_move_in(true);
    PERFORM outbox.make_durable();
END
$$;
