-- Records any change of a row, also of its key. `before` and `after` are as _plain_image gives them.
CREATE OR REPLACE FUNCTION @schema@._record_row(layout @schema@.trigger_layout, old_row anyelement, new_row anyelement,
                                                before text, after text, maybe_late boolean) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    was @schema@.row_parts;
    made @schema@.row_parts;
    ignored boolean;
BEGIN
    IF layout.query IS NULL
       OR current_setting('session_replication_role') = 'replica' AND @schema@._arrives_with_events() THEN
        RETURN false;
    ELSIF before = '' OR after = '' THEN
        was := @schema@._describe_row(layout.query, old_row);
        made := @schema@._describe_row(layout.query, new_row);
    ELSIF before = after THEN
        RETURN false;
    ELSE
        was := @schema@._describe_image(before, layout.keys);
        made := @schema@._describe_image(after, layout.keys);
    END IF;
    IF was.image = made.image AND was.json_nulls = made.json_nulls THEN
        RETURN false;
    ELSIF was.image IS NOT NULL AND was.id IS DISTINCT FROM made.id THEN
        ignored := @schema@._record_change(layout.aggregate_type, was.id, was.key, was.image, NULL, layout.shape,
                                           layout.batched, true);
        was := NULL;
    END IF;
    RETURN made.image IS NOT NULL AND @schema@._record_change(
        layout.aggregate_type, made.id, made.key, was.image, made.image, made.json_nulls || layout.shape, layout.batched, maybe_late);
END
$$;
