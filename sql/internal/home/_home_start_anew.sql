-- Makes this database the home of a new source, and forgets what it knew of the old one's streams.
CREATE OR REPLACE FUNCTION @schema@._home_start_anew() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE @schema@.setting s SET value = @schema@._new_source() WHERE s.name = 'source';
    -- verify and erase take the former sources from these entries, and those are the original's.
    DELETE FROM @schema@.journal j WHERE @schema@._changes_source(j);
    PERFORM @schema@._forget_nats();
    DELETE FROM @schema@.consumer_hold;
    DELETE FROM @schema@.checkpoint;
    DELETE FROM @schema@.stream;
    UPDATE @schema@.instance SET installed_at = now(), epoch = 1, inherited_through = 0, revision = revision + 1;
    PERFORM @schema@._enlist_streams();
    PERFORM @schema@._home_move_in(true);
    -- The next emit then notes that nothing was inherited under the new home_key.
    PERFORM setval('@schema@.in_step', 0) WHERE NOT EXISTS (SELECT FROM @schema@.counter);
    PERFORM @schema@._make_durable();
END
$$;
