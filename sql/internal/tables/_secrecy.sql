-- How secret each column's name is under a choice: {name: 0 if published, 1 if withheld, 2 if `exclude` named it}.
-- NULL if the choice withholds nothing.
CREATE OR REPLACE FUNCTION @schema@._secrecy(choice jsonb) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_object_agg(c.name, CASE WHEN c.published THEN 0
                                         WHEN NOT c.published AND choice ->> 'later' = 'undecided' THEN 2 ELSE 1 END)
    FROM @schema@._choice_columns(choice) c WHERE choice ->> 'later' <> 'published'
$$;
