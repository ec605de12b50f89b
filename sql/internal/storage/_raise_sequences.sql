-- Sets each sequence that is behind its rows to the highest of them. Leaves the others alone, as they may be in use.
CREATE OR REPLACE FUNCTION @schema@._raise_sequences() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    owned record;
    highest bigint := greatest(
        (SELECT max(e.id) FROM @schema@.event e), (SELECT f.passed FROM @schema@.prune_front f),
        (SELECT i.inherited_through FROM @schema@.instance i),
        (SELECT max(q.pos) FROM @schema@.resend q), (SELECT max(f.pos) FROM @schema@.lane_floor f));
BEGIN
    -- No index has the highest ref, so the counters are read only if there is a sign that it is needed.
    IF highest > @schema@._last_position() OR pg_sequence_last_value('@schema@.counter_ref') IS NULL THEN
        PERFORM setval('@schema@.counter_ref', max(c.ref)) FROM @schema@.counter c
        HAVING max(c.ref) > coalesce(pg_sequence_last_value('@schema@.counter_ref'), 0);
    END IF;
    IF highest > @schema@._last_position() THEN
        PERFORM setval('@schema@.position', highest);
    END IF;
    FOR owned IN
        SELECT d.objid::regclass AS sequence, format('SELECT max(%I) FROM %s', a.attname, c.oid::regclass) AS query
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attidentity <> ''
        JOIN pg_depend d ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, c.oid, a.attnum)
                            AND d.classid = 'pg_class'::regclass AND d.deptype = 'i'
        WHERE c.relnamespace = '@schema@'::regnamespace AND c.relpersistence = 'p' AND pg_has_role(c.relowner, 'USAGE')
    LOOP
        EXECUTE owned.query INTO highest;
        IF highest > coalesce(pg_sequence_last_value(owned.sequence), 0) THEN
            PERFORM setval(owned.sequence, highest);
        END IF;
    END LOOP;
END
$$;
