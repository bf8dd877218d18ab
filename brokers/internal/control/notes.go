// Package control knows what a consumer's control notes say: whether it is paused, and
// which of its retries are due at once. It knows no broker and no subscription.
package control

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

const (
	version                = 1
	pauseName, retryPrefix = "pause", "retry-"
	// pauseSize and retrySize bound one note each, and mostRetries the notes of retry-now.
	pauseSize, retrySize, mostRetries = 1024, 2048, 8
	// clockSkew is how far an operator's clock may be ahead.
	clockSkew = time.Hour
)

type pauseNote struct {
	Version int `json:"v"`
	driver.Pause
}

// retryNote makes due the retries that match it. A field that this version does not know
// may narrow it, so such a note is ignored.
type retryNote struct {
	Version  int       `json:"v"`
	At       time.Time `json:"at"`
	IDs      []string  `json:"ids,omitempty"`
	Groups   []string  `json:"groups,omitempty"`
	Builds   []string  `json:"versions,omitempty"`
	Keys     [][]byte  `json:"keys,omitempty"`
	Error    string    `json:"error,omitempty"`
	Contains []byte    `json:"contains,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until"`
	Held     Holds     `json:"held,omitempty"`
}

// RetryNow is an order to make some waiting retries due.
type RetryNow struct {
	name   string
	At     time.Time
	Filter deadletter.Filter
	Held   Holds
}

// Orders are the notes that are in force.
type Orders struct {
	// Pause is nil unless the consumer is paused.
	Pause *driver.Pause
	// Retries has the oldest first.
	Retries []RetryNow
}

// Parse also returns the fault of each note that it ignores, by name.
func Parse(notes map[string][]byte, now time.Time) (orders Orders, ignored map[string]error) {
	ignored = map[string]error{}
	for name, value := range notes {
		var err error
		switch {
		case name == pauseName:
			err = orders.addPause(value, now)
		case strings.HasPrefix(name, retryPrefix):
			err = orders.addRetry(name, value, now)
		default:
			err = errors.New("it is of no known kind")
		}
		if err != nil {
			ignored[name] = err
		}
	}
	slices.SortFunc(orders.Retries, func(a, b RetryNow) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.name, b.name)) })
	return orders, ignored
}

var errNotANote = errors.New("it is damaged, or of another version")

func (o *Orders) addPause(value []byte, now time.Time) error {
	var note pauseNote
	switch {
	case len(value) > pauseSize || json.Unmarshal(value, &note) != nil || note.Version != version:
		return errNotANote
	case note.Until.IsZero() || note.Until.Sub(now) > driver.NoteLifetime+clockSkew:
		return errors.New("it has no end within the longest pause")
	case note.Until.After(now):
		o.Pause = &note.Pause
	}
	return nil
}

func (o *Orders) addRetry(name string, value []byte, now time.Time) error {
	var note retryNote
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.DisallowUnknownFields()
	if len(value) > retrySize || decoder.Decode(&note) != nil || note.Version != version || note.Until.IsZero() || note.At.Sub(now) > clockSkew {
		return errNotANote
	}
	filter := deadletter.Filter{
		IDs: note.IDs, Groups: note.Groups, Builds: note.Builds, Error: note.Error, Contains: string(note.Contains), Since: note.Since, Until: note.Until,
	}
	for _, key := range note.Keys {
		filter.Keys = append(filter.Keys, string(key))
	}
	if now.Sub(note.At) < retry.DelayLimit {
		o.Retries = append(o.Retries, RetryNow{name, note.At, filter, note.Held})
	}
	return nil
}

// ToPause returns the notes to write.
func ToPause(pause driver.Pause) (map[string][]byte, error) {
	value, err := json.Marshal(pauseNote{version, pause})
	if err == nil && len(value) > pauseSize {
		err = fmt.Errorf("the reason and the name take %d bytes too many: shorten them", len(value)-pauseSize)
	}
	return map[string][]byte{pauseName: value}, err
}

// ToResume returns the notes to write.
func ToResume() map[string][]byte { return map[string][]byte{pauseName: nil} }

// ToRetry returns the notes to write, given those that exist: the new one, and an erasure
// for each that has lapsed, is damaged, or must make room. filter must have an Until.
func ToRetry(filter deadletter.Filter, held Holds, existing map[string][]byte, now time.Time) (map[string][]byte, error) {
	note := retryNote{
		Version: version, At: now.UTC(), IDs: filter.IDs, Groups: filter.Groups, Builds: filter.Builds,
		Error: filter.Error, Contains: []byte(filter.Contains), Since: filter.Since, Until: filter.Until, Held: held,
	}
	for _, key := range filter.Keys {
		note.Keys = append(note.Keys, []byte(key))
	}
	value, err := json.Marshal(note)
	if err != nil {
		return nil, err
	}
	if len(value) > retrySize {
		return nil, fmt.Errorf("the filter takes %d bytes, and a control note holds %d, which is about 70 ids: choose by group, error or time", len(value), retrySize)
	}

	changes := map[string][]byte{}
	for name := range existing {
		if strings.HasPrefix(name, retryPrefix) {
			changes[name] = nil
		}
	}
	orders, _ := Parse(existing, now)
	room := driver.NotesSize - pauseSize - len(value)
	for i, earlier := range slices.Backward(orders.Retries) {
		room -= len(existing[earlier.name])
		if room >= 0 && len(orders.Retries)-i < mostRetries {
			delete(changes, earlier.name)
		}
	}
	changes[retryPrefix+rand.Text()[:8]] = value
	return changes, nil
}
