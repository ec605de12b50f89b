-- Makes a newly captured table withhold what it, or the last table of its name, did when it was captured or tracked.
-- In the same physical table a column is its number. In another, a name stays published unless a withheld column of its type
-- is missing, and so may have been renamed to it.
-- A withheld column that is in the key now is excluded by name, for _capture_register to find unless --expose names it.
CREATE OR REPLACE FUNCTION @schema@._capture_inherit(aggregate_type text) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    entry @schema@.captured := (SELECT t FROM @schema@.captured t WHERE t.aggregate_type = aggregate_type);
    token text := entry.described ->> 'token';
    choice jsonb := (
        SELECT @schema@._read_choice(made, NULL)
        FROM @schema@.table_memory m, unnest(ARRAY[m.former_choice, m.older_choices -> token]) made
        WHERE made ->> 'table' = token OR made = m.former_choice AND aggregate_type IN (m.aggregate_type, m.seen_as)
        ORDER BY (made -> 'revision')::bigint DESC NULLS LAST LIMIT 1);
    same boolean := coalesce(choice ->> 'table' = token, false);
BEGIN
    IF coalesce(choice ->> 'later', 'published') = 'published' THEN
        RETURN;
    END IF;
    WITH known AS (
        SELECT * FROM @schema@._choice_columns(choice)
    ), present AS (
        SELECT * FROM @schema@._captured_columns(entry)
    ), judged AS (
        SELECT p.id, p.name, p.key_place, k.name IS NOT NULL AND k.published IS NOT TRUE AS withheld,
               k.published AND (same OR NOT EXISTS (
                   SELECT FROM known w WHERE w.published IS NOT TRUE AND w.type = p.type
                                         AND w.name NOT IN (SELECT name FROM present))) AS published
        FROM present p LEFT JOIN known k ON CASE WHEN same THEN k.number = p.id ELSE k.name = p.name END)
    UPDATE @schema@.captured t
    SET allowed = ARRAY(SELECT j.id FROM judged j WHERE j.published OR j.key_place IS NOT NULL),
        excluded = ARRAY(SELECT s.key FROM jsonb_each(@schema@._secrecy(choice)) s WHERE s.value::integer = 2
                         UNION SELECT j.name FROM judged j WHERE j.withheld AND j.key_place IS NOT NULL)
    WHERE t.aggregate_type = aggregate_type;
END
$$;
