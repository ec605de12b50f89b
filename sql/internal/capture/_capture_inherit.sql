-- Makes a newly captured table withhold what its aggregate type did when it was last captured or tracked.
-- A withheld column that is in the key now is excluded by name, for _capture_register to find unless --expose names it.
CREATE OR REPLACE FUNCTION @schema@._capture_inherit(aggregate_type text) RETURNS void
LANGUAGE sql AS $$
    UPDATE @schema@.captured t
    SET allowed = ARRAY(SELECT c.id FROM @schema@._captured_columns(t) c
                        WHERE coalesce((former.secrecy -> c.name)::integer = 0, c.key_place IS NOT NULL)),
        excluded = ARRAY(SELECT s.key FROM jsonb_each(former.secrecy) s
                         WHERE s.value::integer = 2 OR s.value::integer = 1 AND s.key IN (
                             SELECT c.name FROM @schema@._captured_columns(t) c WHERE c.key_place IS NOT NULL))
    FROM @schema@._secrecy(@schema@._newest_choice(NULL, _capture_inherit.aggregate_type, NULL)) former (secrecy)
    WHERE t.aggregate_type = _capture_inherit.aggregate_type COLLATE "C" AND former.secrecy IS NOT NULL
$$;
