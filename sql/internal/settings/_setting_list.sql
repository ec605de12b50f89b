-- The shared settings, each declared once. `kind` picks the check in _check_setting.
CREATE OR REPLACE FUNCTION @schema@._setting_list()
RETURNS TABLE (name text, default_value text, kind text, description text)
LANGUAGE sql IMMUTABLE AS $$
    VALUES
    ('stream', @default_stream@, 'stream', 'The stream for aggregate types with no route'),
    ('subject', '@schema@.{aggregate_type}.{event_type}', 'subject', 'The subject template'),
    ('source', NULL, 'name', 'The ce-source of every message; tells outboxes on one stream apart'),
    ('create_stream', 'true', 'boolean', 'Create the default stream when it is missing'),
    ('stream_replicas', 'auto', 'replicas', 'Replicas of a created stream; auto is 3 on a cluster that can keep them, else 1'),
    ('stream_max_age', '30d', 'duration or forever', 'How long a created stream keeps messages'),
    ('stream_max_bytes', 'unlimited', 'size', 'How large a created stream may grow; a full one refuses new events'),
    ('max_event_bytes', '1000000', 'bytes', 'The most that payload and headers may hold'),
    ('resend_window', '10m', 'duration or forever', 'How far back a loss in a stream is mended unasked'),
    ('on_loss', 'halt', 'on_loss', 'After a loss beyond resend_window: halt that stream, or continue'),
    ('retention', '7d', 'duration or forever', 'How long events are kept after sending'),
    ('retention_max', '30d', 'duration or forever', 'The longest that holds can keep sent events'),
    ('hold_consumers', '*', 'consumers', 'Durable consumers that hold pruning back: *, names, or none'),
    ('allow_reset', 'false', 'boolean', 'Let reset() erase all events; for test databases')
$$;
