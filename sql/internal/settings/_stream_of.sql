-- The stream to which an aggregate type goes now.
CREATE OR REPLACE FUNCTION @schema@._stream_of(aggregate_type text) RETURNS @schema@.stream
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT s FROM @schema@.stream s WHERE s.name = coalesce(
        (SELECT r.stream FROM @schema@.routing r WHERE r.aggregate_type = _stream_of.aggregate_type COLLATE "default"),
        @schema@._get_setting('stream')));
END
$$;
