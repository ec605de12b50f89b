-- Makes the writers of consumer_hold take turns. It is not _prune_lock, which a hold can keep for long.
CREATE OR REPLACE FUNCTION @schema@._consumers_lock() RETURNS void
LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(@schema@._prune_lock() + 1)
$$;
