-- A backup holds one row here, which tells whoever opens it that work may have gone on since.
CREATE TABLE backups (taken_at REAL NOT NULL) STRICT;
