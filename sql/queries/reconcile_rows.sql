-- For each key of $1, in order: its row's hash or NULL, and the key. It needs nothing of an outbox.
SELECT (SELECT r.{{hash}} FROM {{rows}} r WHERE {{same_key}}), to_json(c.cell)
FROM (SELECT key::text[] AS cell, place FROM unnest($1::text[]) WITH ORDINALITY given (key, place) OFFSET 0) c
ORDER BY c.place
