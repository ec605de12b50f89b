-- Records what has happened to a tracked table since the last look, so that it stays known, and takes its fingerprint
-- anew. With `own_change`, the caller has looked, kept the table locked and changed only its triggers.
CREATE OR REPLACE FUNCTION @schema@._look_at_table(aggregate_type text, own_change boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    entry @schema@.tracked;
    choice jsonb;
    fingerprint jsonb;
    span @schema@.untraced;
    secrecy jsonb;
BEGIN
    SELECT m.secrecy INTO secrecy FROM @schema@.table_memory m WHERE m.aggregate_type = aggregate_type FOR UPDATE;
    SELECT t.* INTO entry FROM @schema@.tracked t JOIN pg_class c ON c.oid = t.rel
    WHERE t.aggregate_type = aggregate_type AND NOT t.adopted;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    choice := @schema@._present_choice(entry.rel, entry.choice);
    fingerprint := @schema@._table_fingerprint(entry.rel, choice);
    span := @schema@._open_span(entry, fingerprint);
    IF span.changes IS NOT NULL AND NOT own_change THEN
        PERFORM @schema@._note_untraced(span);
    END IF;
    secrecy := @schema@._highest_secrecy(ARRAY[secrecy, @schema@._secrecy(entry.choice), @schema@._secrecy(choice)]);
    -- The old values are kept where they are equal, so that a large one is not written again.
    INSERT INTO @schema@.table_memory AS m (aggregate_type, fingerprint, looked_at, known_as, secrecy, seen_as)
    VALUES (aggregate_type, fingerprint, now(), aggregate_type, secrecy, @schema@._table_name(entry.rel))
    ON CONFLICT ON CONSTRAINT table_memory_pkey DO UPDATE
        SET fingerprint = CASE WHEN m.fingerprint = fingerprint THEN m.fingerprint ELSE fingerprint END,
            secrecy = CASE WHEN m.secrecy = secrecy THEN m.secrecy ELSE secrecy END,
            looked_at = now(), seen_as = excluded.seen_as;
    -- After a restore only the columns' names are left, so those on record must be recent.
    UPDATE @schema@.tracked t SET choice = choice
    WHERE t.aggregate_type = aggregate_type AND t.choice = entry.choice AND t.choice <> choice;
END
$$;
