-- Follows a change of the setting `stream`. The former one stays listed for verify, erase and pruning, unless no publisher has
-- ever held a lane: then it holds nothing of this outbox, and may be another's.
CREATE OR REPLACE FUNCTION @schema@._replace_stream(former text, name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @schema@._raise_revision();
    -- Keeps a first publisher from claiming one until this commits.
    PERFORM FROM @schema@.lane l WHERE l.token = 0 FOR SHARE;
    UPDATE @schema@.stream s SET name = _replace_stream.name
    WHERE s.name = former AND NOT EXISTS (SELECT FROM @schema@.lane l WHERE l.token > 0)
      AND @schema@._receipt_before(s.id, @highest@, NULL) IS NULL
      AND NOT EXISTS (SELECT FROM @schema@.routing r WHERE r.stream = former)
      AND NOT EXISTS (SELECT FROM @schema@.stream other WHERE other.name = _replace_stream.name);
    PERFORM @schema@._enlist_stream(name);
END
$$;
