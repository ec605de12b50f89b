-- The body that is sent in place of a redacted payload. The deletion of a tracked row keeps its key,
-- so that a mirror which had not read it yet still deletes the row.
CREATE OR REPLACE FUNCTION @schema@._redaction_marker(aggregate_type text, event_type text, payload bytea, reason text)
RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    row_key json;
BEGIN
    IF event_type = 'deleted' AND EXISTS (SELECT FROM @schema@.tracked t
                                          WHERE t.aggregate_type = _redaction_marker.aggregate_type AND NOT t.adopted)
    THEN
        BEGIN
            row_key := convert_from(payload, 'UTF8')::json -> 'key';
        EXCEPTION WHEN data_exception THEN
            -- A payload that cannot be read must still be erased.
            row_key := NULL;
        END;
    END IF;
    RETURN convert_to(CASE WHEN row_key IS NULL THEN json_build_object('event_type', event_type, 'reason', reason)
                           ELSE json_build_object('event_type', event_type, 'reason', reason, 'key', row_key,
                                                  'after', NULL) END::text, 'UTF8');
END
$$;
