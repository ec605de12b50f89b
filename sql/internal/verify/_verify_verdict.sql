-- What a suspect comes to, once the whole stream has been read: a kind of finding, a reason that
-- is no fault, `verified` for a message that has only moved, or NULL if another suspect covers it.
CREATE OR REPLACE FUNCTION @schema@._verify_verdict(s @schema@.suspect) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    related record;
BEGIN
    IF s.sign IN ('unknown', 'unerased') THEN
        RETURN s.sign;
    END IF;
    PERFORM FROM @schema@.event x WHERE x.id = s.event;
    IF NOT FOUND THEN
        RETURN CASE WHEN s.sign <> 'early' THEN 'pruned' END;
    ELSIF s.sign = 'altered' THEN
        RETURN 'altered';
    END IF;
    -- A delivery whose route changed while it was in flight is in two streams, and has its receipt in one.
    SELECT bool_or(o.sign = 'absent') OR (SELECT r.stream <> s.stream FROM @schema@._receipts r
                                          WHERE r.event = s.event AND r.generation = s.generation) AS left_its_place,
           min(o.stream_seq) FILTER (WHERE o.sign = 'stray') AS first_stray,
           array_agg(o.stream_seq) FILTER (WHERE o.sign IN ('stray', 'altered')) AS places
    INTO related FROM @schema@._verify_same_event(s, s.event) o WHERE o.generation = s.generation;

    IF s.sign = 'stray' THEN
        RETURN CASE WHEN related.left_its_place AND related.first_stray = s.stream_seq THEN 'verified' ELSE 'duplicated' END;
    ELSIF s.sign = 'absent' THEN
        RETURN CASE
            WHEN related.places IS NOT NULL THEN NULL
            WHEN (SELECT r.lost FROM @schema@._receipts r WHERE r.event = s.event AND r.generation = s.generation)
                THEN 'resolved'
            WHEN (SELECT @schema@._verify_had_content(x, r.generation, r.sent_at) FROM @schema@.event x, @schema@._receipts r
                  WHERE x.id = s.event AND r.event = s.event AND r.generation = s.generation) THEN 'redacted'
            ELSE 'missing' END;
    END IF;

    -- A message that is named for something else already is not also out of order.
    IF s.stream_seq = ANY (related.places) AND (related.left_its_place AND related.first_stray = s.stream_seq) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT 'out_of_order' FROM @schema@.event before,
        LATERAL (SELECT r.stream_seq FROM @schema@._receipts r
                 WHERE r.event = before.id AND NOT EXISTS (SELECT FROM @schema@._verify_same_event(s, before.id) o
                                                           WHERE o.generation = r.generation AND o.sign = 'absent')
                 UNION ALL
                 SELECT o.stream_seq FROM @schema@._verify_same_event(s, before.id) o WHERE o.sign IN ('stray', 'altered')) place
        WHERE before.ref = s.ref AND before.seq = s.seq - 1
        HAVING min(place.stream_seq) > s.stream_seq);
END
$$;
