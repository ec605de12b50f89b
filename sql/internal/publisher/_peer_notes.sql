-- The notes of the other publishers, with their age, if this one wants them or any has a claim; else NULL.
-- It leaves out strays, and any publisher that has been silent for 5 s of a longer lease.
CREATE OR REPLACE FUNCTION @schema@._peer_notes(publisher uuid, wanted boolean) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT wanted AND NOT EXISTS (SELECT FROM @schema@.publisher p WHERE p.notes->'claims' = 'true') THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT coalesce(json_agg(o), '[]') FROM (
        SELECT p.notes->'streams' AS streams, p.notes->'login' AS login,
               greatest(0, ceil(extract(epoch FROM clock_timestamp() - p.noted_at) * 1000)) AS age_ms
        FROM @schema@.publisher p
        WHERE p.id <> publisher AND p.notes->'stray' = 'false' AND p.notes->'streams' IS NOT NULL
          AND p.noted_at > clock_timestamp() - interval '5 s' AND p.expires_at > clock_timestamp()
        ORDER BY p.notes->'claims' DESC, p.ready DESC, p.joined_at LIMIT 64) o);
END
$$;
