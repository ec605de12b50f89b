-- The subject template of an aggregate type: its route's, or the setting.
CREATE OR REPLACE FUNCTION @schema@._template_of(aggregate_type text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT r.subject FROM @schema@.routing r
                     WHERE r.aggregate_type = _template_of.aggregate_type COLLATE "default"),
                    @schema@._get_setting('subject'));
END
$$;
