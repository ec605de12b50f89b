-- What publishers compare; empty until _current_boot has seen this run of the server. A dump carries the row of
-- outbox.boot along, but not the transaction that wrote it, so a restore under a running publisher changes this id too.
CREATE OR REPLACE VIEW @schema@._boot_id AS
SELECT b.id # b.xmin::text::bigint AS id FROM @schema@.boot b WHERE b.server_started_at = pg_postmaster_start_time();
