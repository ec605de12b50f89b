-- What has changed a table's rows between two descriptions of it without showing in the log; NULL if nothing has.
-- `xid` is set if a TRUNCATE of the whole table by that transaction would look the same.
CREATE OR REPLACE FUNCTION @schema@._capture_untraced(entry @schema@.captured, now jsonb, OUT cause text, OUT xid bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    files record;
BEGIN
    SELECT bool_or(n.key IS NULL) AS left_it, bool_or(o.key IS NULL AND NOT (n.value -> 'born')::boolean) AS joined,
           array_agg(DISTINCT (n.value -> 'xid')::bigint)
               FILTER (WHERE n.value ->> 'file' <> coalesce(o.value ->> 'file', n.key)) AS rewriters
    INTO files
    FROM jsonb_each(nullif(entry.described -> 'files', 'null')) o FULL JOIN jsonb_each(nullif(now -> 'files', 'null')) n
        USING (key);
    SELECT format('column %I %s', n.name, x.what) INTO cause
    FROM jsonb_to_recordset(now -> 'columns') n (id integer, name text, version text, filled boolean, labels jsonb)
    LEFT JOIN jsonb_to_recordset(entry.described -> 'columns') o (id integer, version text, labels jsonb) ON o.id = n.id,
    LATERAL (SELECT CASE WHEN o.id IS NULL AND (n.filled OR files.rewriters IS NOT NULL) THEN 'was added with values'
                         WHEN n.version <> o.version AND files.rewriters IS NOT NULL THEN 'was rewritten'
                         WHEN NOT n.labels @> o.labels THEN 'had a label renamed' END) x (what)
    WHERE x.what IS NOT NULL AND coalesce(n.id = ANY (entry.allowed), true) LIMIT 1;
    IF cause IS NOT NULL OR NOT (now -> 'partitioned')::boolean THEN
        RETURN;
    ELSIF files.left_it THEN
        cause := 'a partition was detached or dropped';
    ELSIF files.joined THEN
        cause := 'a partition was attached';
    ELSIF files.rewriters IS NOT NULL THEN
        cause := 'a partition was truncated or rewritten';
        xid := CASE WHEN cardinality(files.rewriters) = 1 THEN files.rewriters[1] END;
        cause := CASE WHEN xid = entry.truncated_xid & 4294967295 THEN NULL ELSE cause END;
    END IF;
END
$$;
