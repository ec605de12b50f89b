-- What a reconcile needs before it compares a table with a copy. `began` is for _compare_end. `flowing` says that a
-- repair would reach the copy now, and `behind` that a comparison would come too early to clear a doubt.
CREATE OR REPLACE FUNCTION @schema@._compare_begin(aggregate_type text, target text, copy uuid) RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object(
        'began', jsonb_build_object(
            'at', @schema@._audit_time(clock_timestamp()),
            'untraced', (SELECT @schema@._reconcile_begin(t.rel) FROM @schema@.tracked t
                         WHERE t.aggregate_type = _compare_begin.aggregate_type))::text,
        -- After _reconcile_begin, which records what is untraced.
        'behind', @schema@._is_behind_doubt(copy),
        'flowing', EXISTS (SELECT FROM @schema@.publisher p WHERE p.expires_at > now())
                   AND EXISTS (SELECT FROM @schema@.mirrored m WHERE m.copy = _compare_begin.copy AND @schema@._mirror_state(m) = 'running'),
        'repairs', coalesce((SELECT r.repairs FROM @schema@.reconciled r
                             WHERE r.aggregate_type = _compare_begin.aggregate_type AND r.target = _compare_begin.target), '[]'))
$$;
