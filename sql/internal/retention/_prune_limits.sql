-- The times that decide what may be pruned now:
--   expired   an event first sent since then stays
--   cap       no holder keeps an event first sent before it
--   cutoff    `expired`, moved back by the named holds as far as `cap` allows; an event created since then stays
--   quiet     an event sent again since then stays, however old, so that a loss in its stream can be mended
CREATE OR REPLACE FUNCTION @schema@._prune_limits(OUT expired timestamptz, OUT cap timestamptz,
                                                  OUT cutoff timestamptz, OUT quiet timestamptz)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    expired := coalesce(now() - @schema@._duration(@schema@._get_setting('retention')), '-infinity');
    cap := least(expired, coalesce(now() - @schema@._duration(@schema@._get_setting('retention_max')), '-infinity'));
    cutoff := greatest(cap, least(expired, (SELECT min(h.since) FROM @schema@.named_hold h)));
    quiet := greatest(expired, now() - @schema@._duration(@schema@._get_setting('resend_window')));
END
$$;
