-- An expression that changes with the columns, triggers and rules of the table own.oid.
concat((SELECT string_agg(concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod), ',' ORDER BY a.attnum)
        FROM pg_catalog.pg_attribute a WHERE a.attrelid = own.oid AND a.attnum > 0 AND NOT a.attisdropped),
       ';', (SELECT count(*) FROM pg_catalog.pg_trigger t WHERE t.tgrelid = own.oid AND t.tgenabled = 'O'),
       ';', (SELECT count(*) FROM pg_catalog.pg_rewrite w WHERE w.ev_class = own.oid AND w.ev_enabled = 'O'))
