-- Withdraws findings of missing messages for which a reason has been found. Their successors may
-- have been out of order only for want of them: withdraws those findings too, and returns how many.
CREATE OR REPLACE FUNCTION @schema@._verify_excuse(run uuid, ids bigint[]) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @plan_in_order@ AS $$
DECLARE
    excused @schema@.suspect;
    successor @schema@.suspect;
    in_order bigint := 0;
BEGIN
    FOR excused IN
        DELETE FROM @schema@.suspect WHERE ctid = ANY (ARRAY(
            SELECT (SELECT s.ctid FROM @schema@.suspect s WHERE s.run = _verify_excuse.run AND s.id = i)
            FROM unnest(ids) i))
        RETURNING *
    LOOP
        FOR successor IN
            -- Not by way of its event, which may have been pruned by now.
            SELECT * FROM (SELECT * FROM @schema@.suspect o
                           WHERE o.ref = excused.ref AND o.seq = excused.seq + 1 AND o.kind = 'out_of_order' OFFSET 0) o
            WHERE o.run = excused.run AND o.stream = excused.stream
        LOOP
            CONTINUE WHEN @schema@._verify_verdict(successor) IS NOT NULL;
            DELETE FROM @schema@.suspect s WHERE s.run = successor.run AND s.id = successor.id;
            in_order := in_order + 1;
        END LOOP;
    END LOOP;
    RETURN in_order;
END
$$;
