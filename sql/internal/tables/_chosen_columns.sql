-- The columns that a table's events carry, and those of its key, by the names that they have now.
--
-- `choice` is {"only": bool, "named": {name: attnum}, "rel": oid, "known": [name]}, as of track.
-- A renamed column is recognised by its number. A restore renumbers columns and changes the oid; if an
-- excluded name is missing then, any new name might be the secret, so only known names are let through.
--
-- `tracked_key` stands in where no primary key is to be seen: it was dropped, or is newer than the snapshot.
-- If those columns are gone too, the whole row is the key.
CREATE OR REPLACE FUNCTION @schema@._chosen_columns(rel regclass, choice jsonb, tracked_key text[] DEFAULT NULL,
                                                    OUT names text[], OUT keys text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    present text[];
    key_numbers smallint[] := (SELECT c.conkey FROM pg_constraint c WHERE c.conrelid = rel AND c.contype = 'p');
    -- A trigger sees NULL in these.
    virtual smallint[] := ARRAY(SELECT a.attnum FROM pg_attribute a WHERE a.attrelid = rel AND a.attgenerated = 'v');
    listed text[] := '{}';
    lost boolean := false;
    name text;
    number integer;
BEGIN
    -- Not from pg_attribute, which an old snapshot would show as it was before the row's shape changed.
    FOR i IN 1 .. 1600 LOOP
        name := (pg_identify_object_as_address('pg_class'::regclass, rel, i)).object_names[3];
        EXIT WHEN name IS NULL;
        present[i] := nullif(name, '........pg.dropped.' || i || '........');
    END LOOP;
    IF key_numbers IS NULL AND tracked_key <@ present THEN
        key_numbers := ARRAY(SELECT array_position(present, part) FROM unnest(tracked_key) part);
    END IF;
    IF choice IS NOT NULL THEN
        FOR name, number IN SELECT n.key, n.value FROM jsonb_each_text(choice -> 'named') n LOOP
            listed := listed || name;
            IF (choice ->> 'rel')::oid <> rel THEN
                lost := lost OR array_position(present, name) IS NULL;
            ELSIF NOT (choice -> 'only')::boolean OR array_position(present, name) IS NULL THEN
                listed := listed || present[number];
            END IF;
        END LOOP;
    END IF;
    FOR i IN 1 .. coalesce(cardinality(present), 0) LOOP
        IF present[i] IS NOT NULL AND i <> ALL (virtual)
           AND (choice IS NULL OR i = ANY (key_numbers)
                OR CASE WHEN (choice -> 'only')::boolean THEN array_position(listed, present[i]) IS NOT NULL
                        ELSE array_position(listed, present[i]) IS NULL
                             AND (NOT lost OR choice -> 'known' ? present[i]) END) THEN
            names := names || present[i];
        END IF;
    END LOOP;
    FOREACH number IN ARRAY coalesce(key_numbers, '{}') LOOP
        keys := array_remove(keys || present[number], NULL);
    END LOOP;
    keys := coalesce(nullif(keys, '{}'), names);
END
$$;
