-- See the function of this name.
CREATE OR REPLACE TRIGGER notice_replicated BEFORE INSERT ON @schema@.event
FOR EACH ROW EXECUTE FUNCTION @schema@._notice_replicated();
ALTER TABLE @schema@.event ENABLE REPLICA TRIGGER notice_replicated;
