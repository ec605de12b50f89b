-- The outbox's half of track and adopt: checks the table, records it, and lets its owner attach the
-- trigger functions, which adding a partition also does. An earlier choice of columns stands.
CREATE OR REPLACE FUNCTION @schema@._enlist_table(rel regclass, adopted boolean, columns text[], exclude text[],
                                                  exposed text[])
RETURNS @schema@.tracked
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE c.oid = rel);
    entry @schema@.tracked := (SELECT t FROM @schema@.tracked t WHERE t.rel = _enlist_table.rel);
    name text := (SELECT n.nspname || '.' || class.relname FROM pg_namespace n WHERE n.oid = class.relnamespace);
    what text := 'table ' || rel;
    arguments text[] := @schema@._trigger_arguments(rel);
    needed text;
BEGIN
    IF NOT pg_has_role(@schema@._caller(), class.relowner, 'USAGE') THEN
        RAISE EXCEPTION 'outbox: only the owner of % can track or adopt it', rel USING ERRCODE = '42501';
    ELSIF adopted AND NOT has_function_privilege(@schema@._caller(), '@schema@._is_writer()', 'EXECUTE') THEN
        RAISE EXCEPTION 'outbox: an adopted table can emit any event, so adopt needs the writer level too'
            USING ERRCODE = '42501';
    ELSIF class.relkind NOT IN ('r', 'p') OR class.relpersistence <> 'p' THEN
        PERFORM @schema@._reject(rel::text, 'must be an ordinary or partitioned table, and not temporary or unlogged');
    ELSIF class.relnamespace = '@schema@'::regnamespace THEN
        PERFORM @schema@._reject(what, 'belongs to the outbox itself');
    ELSIF class.relispartition AND entry.rel IS NULL THEN
        PERFORM @schema@._reject(what, format('is a partition: name %s instead', pg_partition_root(rel)));
    ELSIF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits i WHERE i.inhparent = rel) THEN
        PERFORM @schema@._reject(what, 'has children by inheritance, which its key and triggers do not cover');
    ELSIF getdatabaseencoding() = 'SQL_ASCII' THEN
        PERFORM @schema@._reject(what, 'is in a SQL_ASCII database, whose text may have no UTF-8 form. '
                                    'Move it to one made by CREATE DATABASE ... ENCODING ''UTF8'' TEMPLATE template0');
    ELSIF entry.adopted <> adopted THEN
        PERFORM @schema@._reject(what, 'cannot be both tracked and adopted: call @schema@.untrack first');
    END IF;
    IF NOT adopted THEN
        PERFORM @schema@._look_at_table(entry.aggregate_type);
        IF entry.rel IS NOT NULL THEN
            entry.choice := @schema@._present_choice(rel, @schema@._newest_choice(rel, entry.aggregate_type, arguments));
        ELSE
            -- What it withheld under another name stays out, and so does what the last table of this name withheld.
            -- That one may have been renamed to it while it was tracked.
            entry.choice := @schema@._stricter_choice(
                @schema@._present_choice(rel, @schema@._newest_choice(rel, arguments[1], arguments)),
                @schema@._present_choice(rel, coalesce(@schema@._newest_choice(NULL, name, NULL), (
                    SELECT coalesce(t.choice, m.former_choice)
                    FROM @schema@.table_memory m LEFT JOIN @schema@.tracked t USING (aggregate_type)
                    WHERE m.seen_as = name ORDER BY m.looked_at DESC LIMIT 1))));
        END IF;
        entry.choice := @schema@._revise_choice(rel, entry.choice, columns, exclude, exposed);
        PERFORM @schema@._check_key(rel, entry.choice);
        PERFORM setval('@schema@.held_secret', uuid_hash_extended(gen_random_uuid(), 0) & 9223372036854775807)
        WHERE pg_sequence_last_value('@schema@.held_secret') IS NULL;
    END IF;

    IF entry.rel IS NULL THEN
        PERFORM @schema@._check_name('the table''s name', name);
        PERFORM @schema@._delist_table(t.rel) FROM @schema@.tracked t
        WHERE t.aggregate_type = name AND NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = t.rel);
        PERFORM @schema@._reject(what, format('would emit as %s, as %s does: untrack that first', name, t.rel))
        FROM @schema@.tracked t WHERE t.aggregate_type = name;
        PERFORM @schema@._reject(what, format('would emit as %s, as a table that outboxd capture reads does', name))
        FROM @schema@.captured c WHERE c.aggregate_type = name;
        INSERT INTO @schema@.tracked VALUES (name, rel, adopted, clock_timestamp(), entry.choice, @schema@._may_have_rows(rel))
        RETURNING * INTO entry;
        -- Consumers have the rows of an earlier tracking, and nothing of what has happened since.
        UPDATE @schema@.table_memory m SET known_as = name, fingerprint = NULL WHERE m.aggregate_type = name AND NOT adopted;
        IF FOUND THEN
            PERFORM @schema@._note_untraced(ROW(name, entry.since, entry.since,
                                                ARRAY['it was replaced, or not tracked for a while'], false));
        END IF;
    ELSE
        UPDATE @schema@.tracked t SET choice = entry.choice WHERE t.aggregate_type = entry.aggregate_type;
        PERFORM @schema@._look_at_table(entry.aggregate_type);
    END IF;
    UPDATE @schema@.table_memory m
    SET secrecy = m.secrecy - ARRAY(SELECT c.name FROM @schema@._choice_columns(entry.choice) c WHERE c.published)
    WHERE m.aggregate_type = entry.aggregate_type AND (coalesce(columns, exposed) IS NOT NULL OR exclude = '{}');
    -- Even a GRANT that changes nothing writes the catalog, where it would fail a concurrent one.
    FOREACH needed IN ARRAY @schema@._trigger_functions(adopted) LOOP
        IF NOT has_function_privilege(class.relowner, needed, 'EXECUTE') THEN
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', needed, class.relowner::regrole);
        END IF;
    END LOOP;
    PERFORM @schema@._write_journal(CASE WHEN adopted THEN 'adopt' ELSE 'track' END, NULL, jsonb_strip_nulls(
        jsonb_build_object('table', entry.aggregate_type, 'columns', columns, 'exclude', exclude, 'expose', exposed)));
    RETURN entry;
END
$$;
