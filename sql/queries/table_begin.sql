-- Opens a transaction in which values have the text forms that outbox._capture_change gives them.
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO, MDY';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL extra_float_digits = 1;
SET LOCAL bytea_output = 'hex';
SET LOCAL lc_monetary = 'C';
SET LOCAL array_nulls = on;
SET LOCAL xmloption = content;
SET LOCAL quote_all_identifiers = off;
SET LOCAL standard_conforming_strings = on;
-- A policy that would hide rows raises an error instead.
SET LOCAL row_security = off;
SET LOCAL work_mem = '64MB';
SET LOCAL jit = off;
