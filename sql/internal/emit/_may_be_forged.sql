-- False if an event needs no _refuse_forgery: a tracked table's aggregate type has a dot. Written to be inlined.
CREATE OR REPLACE FUNCTION @schema@._may_be_forged(aggregate_type text, event_type text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT aggregate_type COLLATE "C" LIKE '%.%' OR event_type COLLATE "C" LIKE 'outbox.%'
$$;
