-- Whether the database has a Windows code page that takes some bytes from 128 to 159, but cannot convert them to UTF-8.
CREATE OR REPLACE FUNCTION @schema@._has_unmapped() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.getdatabaseencoding() IN ('WIN874', 'WIN1250', 'WIN1251', 'WIN1252', 'WIN1253', 'WIN1254', 'WIN1255',
                                                'WIN1257', 'WIN1258')
$$;
