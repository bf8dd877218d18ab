// Package digest recognises a message that its broker gives no identity. Letters' ids
// and the crash log are made from its sums, so they must never change.
package digest

import (
	"crypto/sha256"
	"fmt"

	"github.com/mulligan/mulligan/deadletter"
)

// Of sums all of msg, and more.
func Of(msg deadletter.Message, more string) []byte {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q %q %q ", msg.Key, msg.Headers, msg.Properties, more)
	hash.Write(msg.Payload)
	return hash.Sum(nil)
}
