-- Records that no stream holds the content of an aggregate's events up to the number `through`.
CREATE OR REPLACE FUNCTION @schema@._erase_finish(aggregate_type text, aggregate_id text, reason text, through bigint,
                                                  deleted bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM @schema@._check_name('reason', reason);
    DELETE FROM @schema@.erasure e WHERE e.aggregate_type = aggregate_type AND e.aggregate_id = aggregate_id;
    DELETE FROM @schema@.unerased u
    WHERE u.aggregate_type = aggregate_type AND u.aggregate_id = aggregate_id AND u.seq <= through;
    -- Whatever was wrong with those messages, markers have taken their place.
    DELETE FROM @schema@.finding f
    WHERE f.aggregate_type = convert_to(aggregate_type, 'UTF8') AND f.aggregate_id = convert_to(aggregate_id, 'UTF8')
      AND (f.seq <= through OR f.kind = 'unknown');
    PERFORM @schema@._verify_recount() WHERE FOUND;
    PERFORM @schema@._write_journal('erase_finished', NULL, jsonb_build_object(
        'aggregate_type', aggregate_type, 'aggregate_id', aggregate_id, 'reason', reason, 'through', through,
        'deleted', deleted));
END
$$;
