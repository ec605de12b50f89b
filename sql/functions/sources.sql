-- The values of ce-source that this outbox has used, the present one first.
CREATE OR REPLACE FUNCTION outbox.sources() RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN outbox.get_setting('source') || ARRAY(
        SELECT j.detail ->> 'from' FROM outbox.journal j
        WHERE outbox.changes_source(j) AND j.detail ->> 'from' IS NOT NULL GROUP BY 1 ORDER BY max(j.id) DESC);
END
$$;
