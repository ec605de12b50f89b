-- Whether the receipts alone show that `kept` later messages of the same aggregate took this one's
-- subject. It looks a short way ahead; verify asks the stream about the holes that remain.
CREATE OR REPLACE FUNCTION @schema@._verify_superseded(own_id bigint, ref bigint, seq bigint, aggregate_type text,
                                                       event_type text, generation integer, stream smallint,
                                                       stream_seq bigint, kept bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    template text COLLATE "C" := @schema@._template_of(aggregate_type);
BEGIN
    RETURN EXISTS (
        SELECT FROM (SELECT x.id, x.event_type FROM @schema@.event x
                     WHERE x.ref = ref AND x.seq >= seq ORDER BY x.seq LIMIT kept + 64) e,
        LATERAL (SELECT FROM @schema@._receipts x
                 WHERE x.event = e.id AND x.lost IS NOT TRUE AND x.stream = stream AND x.stream_seq >= stream_seq
                   AND (x.event, x.generation) > (own_id, generation) OFFSET 0) later
        WHERE CASE WHEN strpos(template, '{header.') = 0 THEN e.event_type = event_type OR strpos(template, '{event_type}') = 0
                   ELSE (SELECT @schema@._subject_of(x) FROM @schema@.event x WHERE x.id = e.id)
                        = (SELECT @schema@._subject_of(x) FROM @schema@.event x WHERE x.id = own_id) END
        OFFSET kept - 1);
END
$$;
