-- Where its one row was written, by which a restored database can tell that it is one.
CREATE TABLE lineage (database BIGINT NOT NULL, relation BIGINT NOT NULL, written_by BIGINT NOT NULL);
