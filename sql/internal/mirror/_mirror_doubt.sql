-- Has a copy count as wrong until a reconcile has passed, and returns true. With `ids`, the reason is about these
-- events, and counts only if one is still the last of its row: a later one carries the whole row.
CREATE OR REPLACE FUNCTION @schema@._mirror_doubt(copy uuid, reason text, ids text[] DEFAULT NULL, numbers bigint[] DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE @schema@.mirrored m SET doubt = reason, doubted_at = clock_timestamp()
    WHERE m.copy = _mirror_doubt.copy
      AND (ids IS NULL OR EXISTS (SELECT FROM unnest(ids, numbers) g (id, number), @schema@._row_progress(m.aggregate_type, g.id) p
                                  WHERE (p.number > g.number) IS NOT TRUE));
    RETURN FOUND;
END
$$;
