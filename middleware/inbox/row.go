package inbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/retry"
)

// row is a message's in the table. A digest stands for its key, which may have any length and any bytes.
type row struct {
	consumer string
	digest   []byte
}

func newRow(consumer, key string) row {
	digest := sha256.Sum256([]byte(key))
	return row{consumer, digest[:]}
}

// claim inserts r, unless it is there. If another transaction has inserted it, the database waits for that one's end.
func (r row) claim(ctx context.Context, tx *sql.Tx, expires time.Time) (first bool, err error) {
	result, err := tx.ExecContext(ctx,
		"INSERT INTO mulligan_inbox (consumer, key_sha256, expires_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
		r.consumer, r.digest, expires.Unix())
	if err != nil {
		return false, err
	}
	inserted, err := result.RowsAffected()
	return inserted > 0, err
}

// storedMessage is a stored format: its fields' names and types must not change.
type storedMessage struct {
	UUID     string
	Metadata map[string]string
	Payload  []byte
}

func (r row) storeOutput(ctx context.Context, tx *sql.Tx, output []*message.Message) error {
	if len(output) == 0 {
		return nil
	}
	stored := make([]storedMessage, len(output))
	for i, msg := range output {
		stored[i] = storedMessage{msg.UUID, msg.Metadata, msg.Payload}
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(stored); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, "UPDATE mulligan_inbox SET output = $1 WHERE consumer = $2 AND key_sha256 = $3", encoded.Bytes(), r.consumer, r.digest)
	return err
}

// replayedHeader lists the rows that have sent a message's forebears again.
const replayedHeader = "mulligan-inbox-replayed"

var errOwnOutput = errors.New("inbox: the handler's output has come back to it with the same key, and would be published again for ever: " +
	"give the output a UUID, or a key, of its own")

// replayOutput returns the stored output for a duplicate, unless that is the result of an earlier replay.
func (r row) replayOutput(tx *sql.Tx, duplicate *message.Message) ([]*message.Message, error) {
	sum := sha256.Sum256(append([]byte(r.consumer), r.digest...))
	own, earlier := hex.EncodeToString(sum[:8]), duplicate.Metadata.Get(replayedHeader)
	if strings.Contains(earlier, own) {
		return nil, retry.Permanent(errOwnOutput)
	}
	output, err := r.loadOutput(duplicate.Context(), tx)
	for _, msg := range output {
		msg.Metadata.Set(replayedHeader, strings.TrimSpace(earlier+" "+own))
	}
	return output, err
}

func (r row) loadOutput(ctx context.Context, tx *sql.Tx) (output []*message.Message, err error) {
	var encoded []byte
	var stored []storedMessage
	err = tx.QueryRowContext(ctx, "SELECT output FROM mulligan_inbox WHERE consumer = $1 AND key_sha256 = $2", r.consumer, r.digest).Scan(&encoded)
	if err == nil && len(encoded) > 0 {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&stored)
	}
	if err != nil {
		return nil, fmt.Errorf("inbox: read the output of the message's first handling: %w", err)
	}
	for _, s := range stored {
		msg := message.NewMessageWithContext(ctx, s.UUID, s.Payload)
		for name, value := range s.Metadata {
			msg.Metadata.Set(name, value)
		}
		output = append(output, msg)
	}
	return output, nil
}
