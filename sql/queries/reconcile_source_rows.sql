-- For each key of $1, in order: its row's hash or NULL, and how far its events have got, as of one moment.
SELECT (SELECT {{hash}} FROM {{table}} r WHERE {{same_key}}), to_json(c.cell),
       p.number, p.queued, p.stream, p.era, p.stream_seq, p.age_ms
FROM (SELECT key::text[] AS cell, place FROM unnest($1::text[]) WITH ORDINALITY given (key, place) OFFSET 0) c,
     @schema@._row_progress($2, @schema@._row_id(ARRAY[{{parts}}] COLLATE "C")) p
ORDER BY c.place
