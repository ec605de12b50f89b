-- Refuses a consumer name that is another role's, and claims one that is nobody's. The claim goes to the role
-- that was granted the level, so a group's members share it, and it ends when that role loses the level.
-- The outbox's owner, who is current_user here, may use any name and claims none.
CREATE OR REPLACE FUNCTION @schema@._claim_consumer(consumer text) RETURNS void
LANGUAGE plpgsql @plan_by_index@ AS $$
DECLARE
    caller name := @schema@._caller();
    holder oid;
BEGIN
    IF pg_has_role(caller, current_user, 'USAGE') THEN
        RETURN;
    END IF;
    FOR holder IN
        SELECT coalesce(to_regrole(quote_ident(c.role))::oid, c.role_id) FROM @schema@.consumer_claim c
        WHERE c.consumer = _claim_consumer.consumer COLLATE "C" ORDER BY c.claimed_at, c.id
    LOOP
        IF pg_has_role(caller, holder, 'USAGE') THEN
            RETURN;
        ELSIF (holder, 'consumer') IN (SELECT * FROM @schema@._access_record()) THEN
            RAISE EXCEPTION 'outbox: the consumer name % belongs to role %', quote_literal(consumer), holder::regrole
                USING ERRCODE = 'insufficient_privilege',
                      HINT = 'Use another name, become a member of that role, or revoke its consumer level.';
        END IF;
    END LOOP;
    IF FOUND THEN
        DELETE FROM @schema@.consumer_claim WHERE ctid = ANY (ARRAY(
            SELECT c.ctid FROM @schema@.consumer_claim c
            WHERE c.consumer = _claim_consumer.consumer COLLATE "C"
              AND (coalesce(to_regrole(quote_ident(c.role))::oid, c.role_id), 'consumer')
                  NOT IN (SELECT * FROM @schema@._access_record())
            FOR UPDATE SKIP LOCKED));
    END IF;
    INSERT INTO @schema@.consumer_claim (consumer, role, role_id)
    SELECT _claim_consumer.consumer, pg_get_userbyid(r.member), r.member FROM @schema@._access_record() r
    WHERE r.level = 'consumer' AND pg_has_role(caller, r.member, 'USAGE')
    ORDER BY pg_get_userbyid(r.member) <> caller, r.member LIMIT 1;
END
$$;
