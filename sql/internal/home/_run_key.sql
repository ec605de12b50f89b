-- A number that differs for each run of a server and each database. No session outlives it, and no plan its session,
-- so it is declared IMMUTABLE to become a constant of the plans that use it. Never use it in an index or a constraint.
CREATE OR REPLACE FUNCTION @schema@._run_key() RETURNS bigint
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN hashint8extended((extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint, hashname(current_database()));
END
$$;
