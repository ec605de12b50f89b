-- Reads a size such as 1048576, 500MB, 10G or "1.5 GiB". Each unit is 1024 of the one before, as in nats-server's
-- own settings for KB, MB and GB. NULL for anything else, such as `unlimited`.
CREATE OR REPLACE FUNCTION @schema@._size_bytes(value text) RETURNS numeric
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT floor(part[1]::numeric * 1024::numeric ^ coalesce(strpos('kmgt', part[2]), 0))
    FROM regexp_match(lower(value COLLATE "C"), '^([0-9]{1,18}(?:[.][0-9]{1,9})?) ?(?:([kmgt])i?)?b?$') part
$$;
