-- The last choice that was made for a table: on record under its aggregate type, on record for this very table under
-- another, or in its trigger. The record can be emptied or hidden by a snapshot, and the trigger restored from an old dump.
CREATE OR REPLACE FUNCTION @schema@._newest_choice(rel regclass, aggregate_type text, arguments text[]) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT @schema@._read_choice(made.choice, arguments[2]::text[]) FROM (
        SELECT t.choice, 1 FROM @schema@.tracked t WHERE t.aggregate_type = _newest_choice.aggregate_type COLLATE "C"
        UNION ALL
        SELECT m.former_choice, 2 FROM @schema@.table_memory m
        WHERE m.aggregate_type IN (_newest_choice.aggregate_type COLLATE "C", arguments[1])
           OR m.former_choice ->> 'table' = (SELECT @schema@._table_token(_newest_choice.rel))
        UNION ALL
        SELECT m.older_choices -> (SELECT @schema@._table_token(_newest_choice.rel)), 2 FROM @schema@.table_memory m
        UNION ALL
        SELECT arguments[3]::jsonb, 3) made (choice, rank)
    WHERE made.choice IS NOT NULL ORDER BY coalesce((made.choice -> 'revision')::bigint, 0) DESC, made.rank LIMIT 1
$$;
