-- An event's newest receipt that is not void, or NULL.
CREATE OR REPLACE FUNCTION @schema@._last_receipt(event bigint) RETURNS @schema@.receipt
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT ROW(r.*)::@schema@.receipt FROM @schema@._receipts r WHERE r.event = _last_receipt.event AND r.lost IS NOT TRUE
            ORDER BY r.generation DESC LIMIT 1);
END
$$;
