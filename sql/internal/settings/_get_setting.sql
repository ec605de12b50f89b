-- The current value of a shared setting.
CREATE OR REPLACE FUNCTION @schema@._get_setting(name text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT s.value FROM @schema@.setting s WHERE s.name = _get_setting.name),
                    (SELECT l.default_value FROM @schema@._setting_list() l WHERE l.name = _get_setting.name));
END
$$;
