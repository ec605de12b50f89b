-- The databases whose names are LIKE one of $1. A limit of -2 marks one that is half dropped.
SELECT (
    SELECT coalesce(pg_catalog.json_agg(d.datname), '[]') FROM pg_catalog.pg_database d
    WHERE d.datname LIKE ANY ($1::pg_catalog.text[]) AND d.datallowconn AND NOT d.datistemplate AND d.datconnlimit <> -2)
