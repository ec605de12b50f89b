-- Tells a reader that its token is not the capture's any more.
CREATE OR REPLACE FUNCTION @schema@._capture_fenced(name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'outbox: capture % has been changed, or has another reader', name USING ERRCODE = 'object_in_use';
END
$$;
