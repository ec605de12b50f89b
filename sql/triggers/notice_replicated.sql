-- See the function of this name.
CREATE OR REPLACE TRIGGER notice_replicated BEFORE INSERT ON outbox.event
FOR EACH ROW EXECUTE FUNCTION outbox.notice_replicated();
ALTER TABLE outbox.event ENABLE REPLICA TRIGGER notice_replicated;
