-- Adds a change to a held setting, and returns whether that is full. Each addition copies the setting, so a statement
-- fills up to 32 small ones; the setting `holding` has the number of the last. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._hold_change(setting text, aggregate_type text, aggregate_id text, event_type text,
                                                 payload text) RETURNS boolean
LANGUAGE sql AS $$
    SELECT octet_length(set_config(setting, coalesce(current_setting(setting, true), '') || (
        chr(1) || aggregate_type || chr(1) || aggregate_id || chr(1) || event_type || chr(1) || payload), true)) > 3072
$$;
