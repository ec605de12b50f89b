-- For each key of $1, in order: how far its events have got, and its row's hash or NULL, as of one moment.
SELECT p.number, p.queued, p.stream, p.era, p.stream_seq, p.age_ms, c.id,
       (SELECT r.{{hash}} FROM {{rows}} r WHERE {{same_key}}), to_json(c.cell)
FROM (SELECT c.*, @schema@._row_id(ARRAY[{{parts}}] COLLATE "C") AS id
      FROM (SELECT key::text[] AS cell, place FROM unnest($1::text[]) WITH ORDINALITY given (key, place) OFFSET 0) c OFFSET 0) c,
     @schema@._row_progress($2, c.id) p
ORDER BY c.place
