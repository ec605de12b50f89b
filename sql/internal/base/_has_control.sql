-- Whether the text holds a C0 or C1 control character or DEL. Judged on its UTF-8 bytes, so the
-- answer is the same in every server encoding; text that has no UTF-8 form raises an error.
CREATE OR REPLACE FUNCTION @schema@._has_control(value text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT encode(convert_to(value, 'UTF8'), 'escape') COLLATE "C"
        ~ '[\x01-\x1f\x7f]|(^|[^\\])(\\\\)*\\302\\2[0-3]'
$$;
