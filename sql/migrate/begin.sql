SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;
SET LOCAL standard_conforming_strings = on;
SET LOCAL quote_all_identifiers = off;
SET LOCAL statement_timeout = 0;
SET LOCAL jit = off;
-- The files are in the order of their names, not of their calls.
SET LOCAL check_function_bodies = off;
-- Waiting for another migration holds nobody up. The key is the bytes of "outboxd".
SET LOCAL lock_timeout = '60s';
DO $$ BEGIN PERFORM pg_advisory_xact_lock(31372865143011428 # @schema_key@); END $$;
-- Waiting for a table makes the application queue behind us.
SET LOCAL lock_timeout = '1s';
