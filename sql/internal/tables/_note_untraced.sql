-- Records a table's open span, and journals what is new in it.
CREATE OR REPLACE FUNCTION @schema@._note_untraced(span @schema@.untraced) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @schema@._write_journal('untraced', NULL, jsonb_build_object('table', span.aggregate_type, 'changes', span.changes))
    WHERE NOT EXISTS (SELECT FROM @schema@.untraced u
                      WHERE u.aggregate_type = span.aggregate_type AND NOT u.cleared AND u.changes @> span.changes);
    INSERT INTO @schema@.untraced AS u SELECT span.*
    ON CONFLICT (aggregate_type) WHERE NOT cleared DO UPDATE SET until = excluded.until, changes = excluded.changes
        WHERE u.until <> excluded.until;
END
$$;
