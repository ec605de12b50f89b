-- A source that no other outbox has.
CREATE OR REPLACE FUNCTION @schema@._new_source() RETURNS text
LANGUAGE sql AS $$
    SELECT format('/@schema@/%s/%s', regexp_replace(current_database(), '[^A-Za-z0-9_.~-]', '_', 'g'),
                  left(replace(gen_random_uuid()::text, '-', ''), 12))
$$;
