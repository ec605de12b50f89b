-- Why a server or a client would misread a message with this header, with %s for its name; else NULL.
-- Written to be inlined. Both arguments have the collation "C".
CREATE OR REPLACE FUNCTION @schema@._header_problem(name text, value text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN starts_with(lower(name), 'nats-') OR name = 'KV-Operation'
            THEN 'must not set %s, since NATS acts on such names'
        -- nats-server 2.9 and 2.10 search the whole block for these, and give up at a false find. Then they
        -- store duplicates, or lose their place in a stream that they copy. A ce- header's value is encoded.
        WHEN name || CASE WHEN starts_with(lower(name), 'ce-') THEN '' ELSE ' ' || value END
             ~ 'Nats-Msg-Id|Nats-Stream-Source'
            THEN 'must not contain the text "Nats-Msg-Id" or "Nats-Stream-Source", as %s does'
        WHEN name IN ('Status', 'Description')
            THEN 'must not set %s, by which NATS clients know a control message; lower case is fine'
        WHEN lower(name) = 'content-type' AND starts_with(lower(ltrim(value)), 'application/cloudevents')
            THEN 'must not give %s a value that announces a structured CloudEvent'
        WHEN NOT starts_with(lower(name), 'ce-') THEN NULL
        WHEN lower(name) IN ('ce-id', 'ce-specversion', 'ce-source', 'ce-type', 'ce-time', 'ce-datacontenttype',
                             'ce-aggregatetype', 'ce-subject', 'ce-aggregateseq', 'ce-epoch', 'ce-generation',
                             'ce-predecessor', 'ce-txid', 'ce-txsize')
            THEN 'must not set %s, which is reserved for outboxd'
        WHEN lower(name) !~ '^ce-[a-z0-9]+$' OR lower(name) = 'ce-data'
            THEN 'must not set %s: a CloudEvents attribute has only letters and digits after "ce-", and is not "data"'
    END
$$;
