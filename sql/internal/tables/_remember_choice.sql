-- Keeps the choice of a table that is no longer tracked or captured, for whichever next has its aggregate type.
CREATE OR REPLACE FUNCTION @schema@._remember_choice(aggregate_type text, choice jsonb) RETURNS void
LANGUAGE sql AS $$
    UPDATE @schema@.table_memory m
    SET former_choice = choice,
        older_choices = (
            SELECT jsonb_object_agg(o.choice ->> 'table', o.choice ORDER BY o.choice -> 'revision')
            FROM (SELECT e.value FROM jsonb_each(m.older_choices) e UNION ALL SELECT m.former_choice) o (choice)
            WHERE EXISTS (SELECT FROM pg_class c WHERE c.oid = split_part(o.choice ->> 'table', '.', 1)::oid)),
        secrecy = @schema@._highest_secrecy(ARRAY[m.secrecy, @schema@._secrecy(@schema@._read_choice(choice, NULL))])
    WHERE m.aggregate_type = _remember_choice.aggregate_type COLLATE "C"
$$;
