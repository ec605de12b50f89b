-- When the event with this internal id was emitted, or NULL. By index, whatever the statistics say.
CREATE OR REPLACE FUNCTION @schema@._created_at_of(event bigint) RETURNS timestamptz
LANGUAGE plpgsql STABLE STRICT @plan_by_index@ AS $$
BEGIN
    RETURN (SELECT e.created_at FROM @schema@.event e WHERE e.id = _created_at_of.event);
END
$$;
