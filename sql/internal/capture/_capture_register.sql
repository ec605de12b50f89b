-- Makes the capture if it is new, and adds the tables of `facts`, a result of sql/queries/capture_describe.sql.
-- If that changes anything, the present reader loses its token and starts again with the change.
CREATE OR REPLACE FUNCTION @schema@._capture_register(name text, publication text, facts jsonb, exclude text[],
                                                      expose text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own @schema@.capture;
    given jsonb;
    type text;
    added text[] := '{}';
BEGIN
    PERFORM @schema@._capture_guard();
    PERFORM @schema@._check_name('--name', name);
    IF getdatabaseencoding() NOT IN ('UTF8', facts ->> 'encoding') THEN
        PERFORM @schema@._reject('the outbox''s database', format('is in %s, which may lack characters of the source''s %s',
                                                                  getdatabaseencoding(), facts ->> 'encoding'));
    ELSIF facts -> 'tables' <> '[]'
        AND NOT EXISTS (SELECT FROM @schema@.capture c WHERE c.name = _capture_register.name) THEN
        INSERT INTO @schema@.capture (name, slot, publication, identity, published, salt)
        VALUES (name, 'outboxd_' || left(encode(sha256(convert_to(concat_ws(' ', @schema@._get_setting('source'),
                    current_database(), '@schema@', name), 'UTF8')), 'hex'), 16),
                publication, facts ->> 'identity', facts #>> '{publication, version}', @schema@._capture_salt())
        ON CONFLICT DO NOTHING;
        INSERT INTO @schema@.capture_report (name, seen_at) VALUES (name, now()) ON CONFLICT DO NOTHING;
    END IF;
    SELECT * INTO own FROM @schema@.capture c WHERE c.name = _capture_register.name;
    IF own.publication <> publication THEN
        PERFORM @schema@._reject('--publication', format('cannot change: capture %s reads %s', name, own.publication));
    ELSIF own.identity <> facts ->> 'identity' AND facts -> 'tables' <> '[]' THEN
        PERFORM @schema@._reject('capture ' || name, 'reads another database. Give this source its own --name');
    END IF;
    FOR given IN SELECT jsonb_array_elements(facts -> 'tables') LOOP
        type := given ->> 'aggregate_type';
        PERFORM @schema@._check_name('the table''s name', type);
        CONTINUE WHEN EXISTS (SELECT FROM @schema@.captured t
                              WHERE t.capture = own.name AND t.described -> 'oid' = given -> 'oid');
        IF strpos(type, '.') = 0 OR EXISTS (SELECT FROM @schema@.tracked t WHERE t.aggregate_type = type)
           OR EXISTS (SELECT FROM @schema@.captured t WHERE t.aggregate_type = type) THEN
            PERFORM @schema@._reject('table ' || type, 'has the name of one that this outbox already tracks or captures. '
                                                        'Capture it into another outbox, with --schema');
        END IF;
        INSERT INTO @schema@.captured (aggregate_type, first_name, capture, since, described, logged_columns)
        VALUES (type, given ->> 'name', own.name, 'infinity', given, given -> 'columns')
        ON CONFLICT DO NOTHING;
        PERFORM @schema@._capture_inherit(type);
        added := added || type;
    END LOOP;
    IF @schema@._capture_choose(name, exclude, expose) OR added <> '{}' THEN
        UPDATE @schema@.capture c SET token = c.token + 1 WHERE c.name = own.name;
        PERFORM @schema@._write_journal('capture', NULL, jsonb_build_object(
            'capture', name, 'tables', added, 'exclude', exclude, 'expose', expose));
    END IF;
    PERFORM @schema@._capture_check_key(t, t.described) FROM @schema@.captured t WHERE t.aggregate_type = ANY (added);
END
$$;
