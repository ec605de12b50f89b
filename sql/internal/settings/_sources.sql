-- The values of ce-source that this outbox has used, the present one first.
CREATE OR REPLACE FUNCTION @schema@._sources() RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT @schema@._get_setting('source') || ARRAY(
        SELECT j.detail ->> 'from' FROM @schema@.journal j
        WHERE @schema@._changes_source(j) AND j.detail ->> 'from' IS NOT NULL GROUP BY 1 ORDER BY max(j.id) DESC)
$$;
