-- Judges the claim of another live database with this source, given in answer to a question from the run `boot`.
-- The home is the one confirmed later, else the one that has served longer. Each side judges for itself. Returns:
--   doubt   this database has no better claim, and is in doubt now
--   wait    this one is the home, and should not begin before the other has stopped
--   epoch   both have served, and this one goes on in a new epoch, so that consumers do not drop its events
--   clear   nothing follows
CREATE OR REPLACE FUNCTION @schema@._home_meet(source text, boot bigint, other_boot bigint, other_epoch integer,
                                               other_confirmed_ms bigint, other_serving_since_ms bigint,
                                               other_yielded boolean) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    never constant bigint := 9223372036854775807;
    own @schema@.standing;
    claim json;
    ours bigint[];
    theirs bigint[] := ARRAY[-other_confirmed_ms, coalesce(other_serving_since_ms, never)];
BEGIN
    SELECT * INTO own FROM @schema@.standing FOR UPDATE;
    claim := @schema@._home_claim(source);
    IF (claim ->> 'boot')::bigint IS DISTINCT FROM boot OR other_boot = boot OR own.doubt IS NOT NULL THEN
        RETURN 'clear';
    END IF;
    ours := ARRAY[-(claim ->> 'confirmed_ms')::bigint, coalesce((claim ->> 'serving_since_ms')::bigint, never)];
    IF ours >= theirs AND NOT other_yielded THEN
        PERFORM @schema@._home_raise_doubt('another database is live with the same source', ours = theirs);
        RETURN 'doubt';
    ELSIF other_serving_since_ms IS NULL OR other_boot = ANY (own.rivals) THEN
        RETURN 'clear';
    ELSIF own.checked_boot IS DISTINCT FROM boot AND NOT other_yielded THEN
        RETURN 'wait';
    END IF;
    UPDATE @schema@.standing SET rivals = other_boot || rivals[:15];
    IF own.checked_boot IS DISTINCT FROM boot THEN
        -- The home check reads the streams next, and finds what the other one sent.
        RETURN 'clear';
    END IF;
    PERFORM @schema@.new_epoch('a copy of the database has published under this source', other_epoch + 1);
    RETURN 'epoch';
END
$$;
