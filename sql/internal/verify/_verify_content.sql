-- Whether a message with this digest (of _verify_record) is the event as it was or is to be sent.
-- Blanks around a header's value do not count, as clients drop them.
CREATE OR REPLACE FUNCTION @schema@._verify_content(e @schema@.event, stream_seq bigint, generation integer, digest bytea)
RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM (
            SELECT e.event_type, e.content_type,
                   (SELECT jsonb_object_agg(h.key, btrim(h.value)) FROM jsonb_each_text(e.headers) h), e.payload
            WHERE e.redacted_at IS NULL
            UNION ALL
            SELECT marker_type, NULL, NULL, e.marker FROM unnest('{outbox.skipped,outbox.redacted}'::text[]) marker_type
            WHERE e.marker IS NOT NULL
        ) form (message_type, content_type, headers, body)
        WHERE digest = sha256(@schema@._verify_record(
            stream_seq, e.event_id, generation, e.seq, e.created_at, e.aggregate_type, e.aggregate_id,
            form.message_type, form.content_type, form.headers, form.body)));
END
$$;
