-- The bytes that stand for one message in a checksum: its place, and all that it says but its
-- subject, epoch and transaction. service/verify/record.c makes the same bytes from the message itself.
-- Release 0.1.0 let applications use the names of the transaction's headers.
-- A large body counts by its hash, which bounds a range's size. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._verify_record(stream_seq bigint, event_id uuid, generation integer, seq bigint,
                                                   created_at timestamptz, aggregate_type text, aggregate_id text,
                                                   message_type text, content_type text, headers jsonb, body bytea)
RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT uuid_send(event_id) || timestamptz_send(created_at)
           || textsend(concat_ws(E'\n', stream_seq, generation, seq, coalesce(octet_length(body), 0), aggregate_type,
                                 aggregate_id, message_type, coalesce(content_type, 'application/json'),
                                 coalesce(nullif(headers - '{ce-txid,ce-txsize}'::text[], '{}')::text, '') || E'\n'))
           || CASE WHEN octet_length(body) > 1024 THEN sha256(body) ELSE coalesce(body, '') END
$$;
