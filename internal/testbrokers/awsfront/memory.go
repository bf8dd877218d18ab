package awsfront

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"
)

const (
	deduplicationWindow = 5 * time.Minute
	maxVisibility       = 12 * time.Hour
	// settingsLife bounds how long a change made by another process goes unseen.
	// Were it short, a moto that is slow would be asked twice for each call.
	settingsLife = 30 * time.Second
)

// A memory keeps what moto does not, for every front of this process that
// stands before the same moto.
type memory struct {
	now func() time.Time

	mu        sync.Mutex
	resources map[resource]*resourceState
}

// A resourceState is what is remembered of one queue or topic.
type resourceState struct {
	settings   settings
	settingsAt time.Time
	sent       map[string]sent
	receipts   map[string]receipt

	// fifoSend is held from looking a deduplication id up until it is recorded.
	fifoSend sync.Mutex
}

type sent struct {
	at     time.Time
	result success
}

type receipt struct{ received, expires time.Time }

var memories sync.Map

func sharedMemory(endpoint string) *memory {
	m, _ := memories.LoadOrStore(endpoint, newMemory(time.Now))
	return m.(*memory)
}

func newMemory(now func() time.Time) *memory {
	return &memory{now: now, resources: map[resource]*resourceState{}}
}

func (m *memory) with(r resource, use func(s *resourceState, now time.Time)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.resources[r]
	if s == nil {
		s = &resourceState{sent: map[string]sent{}, receipts: map[string]receipt{}}
		m.resources[r] = s
	}
	use(s, m.now())
}

func (m *memory) forget(r resource) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.resources, r)
}

// duplicate returns the result of the message that e repeats, if there is one.
func (s *resourceState) duplicate(e *entry, to settings, now time.Time) (success, bool) {
	first, ok := s.sent[deduplicationKey(e, to)]
	if !ok || now.Sub(first.at) >= deduplicationWindow {
		return success{}, false
	}
	return success{
		ID:             e.ID,
		MessageID:      first.result.MessageID,
		SequenceNumber: first.result.SequenceNumber,
		BodyMD5:        fmt.Sprintf("%x", md5.Sum([]byte(e.Body))),
	}, true
}

func (s *resourceState) checkVisibility(e *entry, now time.Time) *Error {
	timeout := seconds(e.Visibility)
	if timeout < 0 || timeout > maxVisibility {
		return invalidVisibility(e.Visibility)
	}
	if r, ok := s.receipts[e.ReceiptHandle]; ok && now.Sub(r.received)+timeout > maxVisibility {
		return invalidValue("Value %d for parameter VisibilityTimeout is invalid. Reason: Total VisibilityTimeout for the message is beyond the limit [43200 seconds]", e.Visibility)
	}
	return nil
}

func invalidVisibility(timeout int) *Error {
	return invalidValue("Value %d for parameter VisibilityTimeout is invalid. Reason: Must be >= 0 and <= 43200.", timeout)
}

// Only a FIFO queue is sure to refuse a handle once its message is visible again.
func (s *resourceState) checkReceipt(e *entry, to settings, now time.Time) *Error {
	if r, ok := s.receipts[e.ReceiptHandle]; ok && to.fifo && !now.Before(r.expires) {
		return invalidValue("Value %s for parameter ReceiptHandle is invalid. Reason: The receipt handle has expired.", e.ReceiptHandle)
	}
	return nil
}

// record notes that moto has carried out op on e.
func (s *resourceState) record(op operation, e *entry, result success, to settings, now time.Time) {
	switch op {
	case opSend:
		key := deduplicationKey(e, to)
		if _, repeated := s.duplicate(e, to, now); key != "" && !repeated {
			s.sent[key] = sent{at: now, result: result}
		}
	case opDelete:
		delete(s.receipts, e.ReceiptHandle)
	case opChangeVisibility:
		if r, ok := s.receipts[e.ReceiptHandle]; ok {
			r.expires = now.Add(seconds(e.Visibility))
			s.receipts[e.ReceiptHandle] = r
		}
	case opOther:
	}
}

// deduplicationKey is empty for a message that is never deduplicated.
func deduplicationKey(e *entry, to settings) string {
	var key string
	switch {
	case !to.fifo:
		return ""
	case e.DeduplicationID != nil:
		key = *e.DeduplicationID
	case to.deduplicateContent:
		key = fmt.Sprintf("%x", sha256.Sum256([]byte(e.Body)))
	default:
		return ""
	}
	if to.deduplicateByGroup {
		// Neither id can hold a space.
		key += " " + *e.GroupID
	}
	return key
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }
