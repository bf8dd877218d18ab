CREATE TABLE IF NOT EXISTS mulligan_inbox (
	consumer   TEXT   NOT NULL,
	key_sha256 BYTEA  NOT NULL,
	expires_at BIGINT NOT NULL, -- in Unix seconds
	output     BYTEA,
	PRIMARY KEY (consumer, key_sha256)
);
CREATE INDEX IF NOT EXISTS mulligan_inbox_expiry ON mulligan_inbox (expires_at);
