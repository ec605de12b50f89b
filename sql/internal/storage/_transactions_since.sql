-- How many transactions ago the event was written, or marked sent, that `events` others have followed; or NULL.
CREATE OR REPLACE FUNCTION @schema@._transactions_since(events bigint) RETURNS integer
LANGUAGE sql STABLE @plan_by_index@ AS $$
    SELECT min(age) FROM (
        (SELECT age(xmin) FROM @schema@.event WHERE id <= (SELECT max(id) FROM @schema@.event) - events + 1 ORDER BY id DESC LIMIT 1)
        UNION ALL
        (SELECT age(xmin) FROM @schema@.receipt_batch
         WHERE event_base <= (SELECT max(event_base) FROM @schema@.receipt_batch) + 128 - _transactions_since.events
         ORDER BY event_base DESC LIMIT 1)) written_or_marked
    -- A negative age is that of a frozen row whose transaction id has wrapped around.
    WHERE age >= 0
$$;
