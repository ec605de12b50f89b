-- A row's JSON without its withheld columns: NULL for no row, and an empty text if row_to_json cannot give it.
-- Written to be inlined with a constant layout, which leaves only what the table needs.
CREATE OR REPLACE FUNCTION @schema@._plain_image(layout @schema@.trigger_layout, value anyelement) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN (layout).plain IS NOT TRUE THEN ''
        -- JSON does not tell an array's bounds.
        WHEN (layout).has_arrays AND concat(value) LIKE '%]={%' THEN ''
        WHEN (layout).zoned AND current_setting('TimeZone') <> ALL ('{UTC, Etc/UTC, GMT}')
          OR (layout).styled AND concat(current_setting('extra_float_digits') IN ('1', '2', '3'),
                                        current_setting('bytea_output'), current_setting('IntervalStyle')) <> 'thexpostgres'
          OR cardinality((layout).masked) > 1 THEN @schema@._pinned_image(value, (layout).mask, (layout).masked)
        WHEN (layout).mask IS NULL THEN row_to_json(value)::text
        WHEN num_nulls(value) = 0
            THEN replace(row_to_json(jsonb_populate_record(value, (layout).mask))::text, (layout).masked[1], '') END
$$;
