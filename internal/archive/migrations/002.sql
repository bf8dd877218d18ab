-- A row of mulligan_consumers is one consumer of one topic on one broker. Its
-- name is only the key that the other tables use. A row that is not claimed waits
-- for a config, and has the topic and kind that its letters give.
ALTER TABLE mulligan_consumers ADD COLUMN consumer TEXT NOT NULL DEFAULT '';
ALTER TABLE mulligan_consumers ADD COLUMN topic BYTEA;
ALTER TABLE mulligan_consumers ADD COLUMN broker_kind TEXT NOT NULL DEFAULT '';
ALTER TABLE mulligan_consumers ADD COLUMN broker_address BYTEA;
ALTER TABLE mulligan_consumers ADD COLUMN broker_id BYTEA;
ALTER TABLE mulligan_consumers ADD COLUMN broker_id_changeable BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE mulligan_consumers ADD COLUMN claimed BOOLEAN NOT NULL DEFAULT FALSE;
-- When a process that fills the archive last worked for the consumer.
ALTER TABLE mulligan_consumers ADD COLUMN kept_at BIGINT NOT NULL DEFAULT 0;
-- The name under which version 1 had these letters, if their records give another.
ALTER TABLE mulligan_consumers ADD COLUMN filed_under TEXT NOT NULL DEFAULT '';
UPDATE mulligan_consumers SET consumer = name;

-- The id of the edited letter that was sent in this one's place.
ALTER TABLE mulligan_letters ADD COLUMN edit_id BYTEA;
CREATE INDEX mulligan_letters_by_edit ON mulligan_letters (consumer, edit_id) WHERE edit_id IS NOT NULL;

-- The notes of package sharedlock.
CREATE TABLE mulligan_locks (
    consumer TEXT NOT NULL,
    purpose  TEXT NOT NULL,
    name     TEXT NOT NULL,
    note     TEXT NOT NULL,
    PRIMARY KEY (consumer, name)
);
