-- Under a publication, such as Debezium's of all tables, a table with no key refuses a DELETE
-- unless it has a replica identity.
ALTER TABLE change_queue REPLICA IDENTITY FULL;
ALTER TABLE mirror_ledger REPLICA IDENTITY FULL;
ALTER TABLE mirror_disowned REPLICA IDENTITY FULL;
