-- The bytes of files and images, which are kept outside the journal. A name is used once, so that deleting an object
-- can never hit a newer one with the same content.
CREATE TABLE blobs (
    name        TEXT PRIMARY KEY,            -- the SHA-256 of its bytes, a hyphen, and a random part
    digest      TEXT NOT NULL,               -- of that hash and its user: equal bytes are stored once for each user
    bytes       INTEGER NOT NULL,
    place       TEXT NOT NULL,               -- disk, database or bucket
    state       TEXT NOT NULL,               -- writing, stored or deleting
    is_loose    INTEGER NOT NULL DEFAULT 0,  -- it has lost a reference, which may have been its last
    sweeps_left INTEGER NOT NULL DEFAULT 1,  -- how often it is still to be deleted, once nothing keeps it
    is_left_out INTEGER NOT NULL DEFAULT 0,  -- a backup came without its bytes, so their absence is no damage
    fitted      TEXT,                        -- for an image: the blob with the form that a model is shown
    fitted_type TEXT
) STRICT;
CREATE INDEX blobs_by_digest ON blobs (digest);
CREATE INDEX loose_blobs ON blobs (name) WHERE is_loose;

-- Files that can be fetched by id: uploads, which have a person, and files that a turn has sent.
CREATE TABLE files (
    n          INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    person     TEXT,
    turn       INTEGER REFERENCES turns (n) ON DELETE CASCADE,
    blob       TEXT NOT NULL,
    purpose    TEXT NOT NULL,
    body       TEXT NOT NULL,  -- its name, type and size
    created_at REAL NOT NULL,
    expires_at REAL,
    CONSTRAINT of_a_person_or_a_turn CHECK ((person IS NULL) <> (turn IS NULL))
) STRICT;
CREATE INDEX uploads_of_a_person ON files (person, n) WHERE person IS NOT NULL;
CREATE INDEX uploads_by_time ON files (created_at) WHERE person IS NOT NULL;
CREATE INDEX files_of_a_turn ON files (turn) WHERE turn IS NOT NULL;
CREATE INDEX expiring_files ON files (expires_at) WHERE expires_at IS NOT NULL;

-- What keeps a blob: a turn whose journal names it, a file, or a process that is about to make one of those.
CREATE TABLE blob_references (
    n     INTEGER PRIMARY KEY AUTOINCREMENT,
    blob  TEXT NOT NULL REFERENCES blobs (name),
    turn  INTEGER REFERENCES turns (n) ON DELETE CASCADE,
    file  TEXT REFERENCES files (id) ON DELETE CASCADE,
    hold  TEXT,
    owner TEXT  -- the process with the hold
) STRICT;
CREATE INDEX references_to_a_blob ON blob_references (blob);
CREATE UNIQUE INDEX blobs_of_a_turn ON blob_references (turn, blob) WHERE turn IS NOT NULL;
CREATE INDEX blob_of_a_file ON blob_references (file) WHERE file IS NOT NULL;
CREATE INDEX held_blobs ON blob_references (hold) WHERE hold IS NOT NULL;

CREATE TRIGGER a_blob_comes_loose AFTER DELETE ON blob_references
BEGIN UPDATE blobs SET is_loose = TRUE WHERE name = OLD.blob; END;

-- Entries that still hold an image as a data URL. Each may change until its images have moved into blobs.
CREATE TABLE inline_images (
    turn INTEGER NOT NULL REFERENCES turns (n) ON DELETE CASCADE,
    seq  INTEGER NOT NULL,
    PRIMARY KEY (turn, seq)
) STRICT;
INSERT INTO inline_images (turn, seq) SELECT turn, seq FROM entries
WHERE instr(body, '"images":["') > 0 AND instr(body, '"data:image/') > 0;

DROP TRIGGER an_entry_is_final;
CREATE TRIGGER an_entry_is_final BEFORE UPDATE ON entries WHEN instr(NEW.body, '"[Erased with a deleted user.]"') = 0
    AND NOT EXISTS (SELECT 1 FROM inline_images WHERE turn = OLD.turn AND seq = OLD.seq)
BEGIN SELECT RAISE(ABORT, 'an entry never changes'); END;
