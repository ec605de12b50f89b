-- Who may use what. `outboxd migrate` makes the privileges follow from this file and the record of grants.

-- The levels that may execute each function, or select from each relation. A function that is not listed is the
-- owner's alone. A private one that is listed must give a level no more than its public ones do.
CREATE OR REPLACE FUNCTION @schema@._access_list() RETURNS TABLE (name text, levels text[])
LANGUAGE sql IMMUTABLE AS $$
    SELECT unnest(names::text[]), levels::text[] FROM (VALUES
        ('{consumer}',
         '{accept, forget, seek}'),
        ('{operator}',
         '{accept_missed, accept_untraced, adopt, cancel_replay, configure, confirm, events, expose, forget_copy,
           history, hold, journal, new_epoch, parked, redact, release, replay, replay_missed, replay_outcome, reset,
           resolve_loss, retry, retry_all, route, routes, skip, state_at, track, track_schema, untrack,
           _adopted_columns, _attach_triggers, _backfill_backlog, _backfill_begin, _backfill_cut, _backfill_defer,
           _backfill_finish, _backfill_lock, _backfill_open, _backfill_plan, _backfill_step, _backfill_take,
           _capture_backfill, _capture_claim, _capture_drop, _capture_live_keys, _capture_plan, _capture_register,
           _capture_report, _capture_rereads, _capture_skip_gap, _capture_snapshots, _capture_stop, _capture_store,
           _capture_want, _captured_accept, _captured_reconciled, _captured_state, _captured_tables, _captured_type,
           _cell, _change_payload, _compare_begin, _compare_end, _copied_tables, _delist_table, _enlist_locked,
           _enlist_table, _erase_begin, _erase_finish, _erase_progress, _erase_round, _escape_unmapped, _find_captured,
           _find_tracked, _fit_name, _has_unmapped, _is_plain_array, _is_plain_type, _json_nulls, _key_columns, _key_index,
           _key_part, _key_range_sql, _known_secrets, _lock_briefly, _lock_row, _mirror_blockers, _mirror_doubt, _mirror_gap,
           _mirror_report, _read_history, _reconcile_begin, _record_reconcile, _recorded_state, _repair_row, _replay_begin,
           _require_home, _require_nats, _row_id, _row_progress, _rows_progress, _snapshot_sql, _store_rows,
           _table_tree, _tracked_table, _triggers_attached, _typed_key_sql, _verify_close, _verify_halt,
           _verify_regained, _verify_resolve, _verify_settled, _withholding_twin}'),
        ('{publisher}',
         '{_begin_idle_wait, _drain_remaining, _fetch_isolated, _find_site, _heartbeat, _home_claim, _home_judge,
           _home_meet, _home_pass, _home_position, _isolate, _last_position, _look_at_tables, _mark_sent,
           _raise_floors, _read_back_start, _read_checkpoints, _record_found, _refute_site, _replay_step,
           _report_stream, _scan_lanes, _vouch_for_site}'),
        ('{writer}',
         '{emit, emit_bytes, _append}'),
        ('{consumer, operator}',
         '{accepted}'),
        ('{operator, publisher}',
         '{access_problems, capture_status, config, erasure_status, mirror_status, reconcile_status, replay_status,
           retention_status, snapshot_holders, status, tracking_problems, verify_status, _declare_loss, _explain,
           _mend_loss, _own_sources, _prune_floors, _prune_plan, _prune_preview, _prune_report, _prune_step,
           _receipt_before, _recent_types, _topology, _verify_begin, _verify_carry, _verify_checksum, _verify_count,
           _verify_discard, _verify_excuse, _verify_expired, _verify_findings, _verify_finish, _verify_given_up,
           _verify_judge, _verify_messages, _verify_order, _verify_receipts, _verify_stream, _verify_unaccounted}'),
        ('{operator, writer}',
         '{set_headers}'),
        ('{consumer, operator, publisher, writer}',
         '{installed}'),
        -- Every other table and sequence is listed too, which tells them from those that users put into the schema.
        ('{}',
         '{acceptance, arrived, arrived_in, backfill, backfill_range, bell, boot, capture, capture_report,
           capture_reread, capture_time, captured, captured_key, checkpoint, clock, consumer_claim, consumer_hold,
           counter, counter_ref, erasure, event, expired, finding, granted, held_secret, home, in_step, inherited,
           instance, isolated, lane, lane_floor, mirrored, named_hold, nats_site, number_floor, position, probe,
           prune_front, prune_leftover, prune_mark, pruned, publisher, receipt, receipt_batch, reconciled, replay_job,
           resend, routing, setting, standing, stream, stream_seen, suspect, table_memory, tracked, transaction_size,
           unerased, unmarked_skip, untraced, unverified, verify_result, verify_run, waiver, wal_flush}')) listed (levels, names)
$$;

-- What levels have besides. A writer's is enough for an ORM's INSERT ... RETURNING, and too little to read events.
CREATE OR REPLACE FUNCTION @schema@._access_extras() RETURNS TABLE (level text, privilege text, object text, "column" text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'writer', 'INSERT', '@schema@.events', NULL
    UNION ALL
    SELECT 'writer', 'SELECT', '@schema@.events', unnest('{event_id, aggregate_seq, created_at}'::text[])
$$;
