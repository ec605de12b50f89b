-- Makes the retries that lie more than 10 seconds ahead due. No backoff is that long, so the clock has stepped back.
CREATE OR REPLACE FUNCTION @schema@._bring_retries_forward(moment timestamptz) RETURNS void
LANGUAGE sql AS $$
    UPDATE @schema@.isolated SET retry_at = moment WHERE ref = ANY (ARRAY(
        SELECT a.ref FROM @schema@.isolated a WHERE a.retry_at > moment + interval '10 seconds' FOR UPDATE SKIP LOCKED))
$$;
