package console

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

const (
	// scanLife is how long pages share a scan. Each one hides letters for a moment,
	// and counts as a delivery on RabbitMQ and SQS.
	scanLife = 2 * time.Minute
	// Older scans are kept within these bounds, for the pages that still show them.
	keptScans, keptBytes = 100, 64 << 20
)

var (
	errScanGone = refuse(http.StatusConflict, "That scan has been forgotten",
		"The console no longer knows which letters you were looking at. Nothing was done: open the list again.")
	errQueueBusy = refuse(http.StatusConflict, "The queue is in use", "A redrive or a deletion is reading it. Look again when that has ended.")
)

// scanner is the queues as a source.
type scanner struct {
	queues map[string]*brokers.DeadLetterQueue
	// reading lets one scan or change at a time at each queue, since they hide letters
	// from each other. counting keeps a scan and a measurement apart, for the same reason.
	reading, counting map[string]turn

	mu sync.Mutex
	// kept has the latest first.
	kept               []*scan
	outdated, changing map[string]bool
}

// turn is a lock that can be waited for with a context.
type turn chan struct{}

func (t turn) take(ctx context.Context, use func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return use()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func newScanner(queues map[string]*brokers.DeadLetterQueue) *scanner {
	s := &scanner{queues: queues, reading: map[string]turn{}, counting: map[string]turn{}, outdated: map[string]bool{}, changing: map[string]bool{}}
	for name := range queues {
		s.reading[name], s.counting[name] = make(turn, 1), make(turn, 1)
	}
	return s
}

func (s *scanner) withQueue(ctx context.Context, consumer string, use func(deadletter.Store) error) error {
	return s.reading[consumer].take(ctx, func() error { return use(s.queues[consumer]) })
}

func (s *scanner) betweenScans(ctx context.Context, consumer string, use func() error) error {
	return s.counting[consumer].take(ctx, use)
}

func (s *scanner) extentOf(q query) extent { return extent{q.mark, s.held(q.Consumer, q.mark)} }

// held returns the kept scan with that mark, or the latest for "". It may be nil.
func (s *scanner) held(consumer string, mark string) *scan {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.kept {
		if kept.consumer == consumer && (mark == "" || kept.mark == mark) {
			return kept
		}
	}
	return nil
}

// recent returns nil if it is time for a new scan. One that found nothing hid
// nothing, so it serves only the pages that were asked for before it ended.
func (s *scanner) recent(consumer string, asked time.Time) (*scan, error) {
	latest := s.held(consumer, "")
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.changing[consumer] && latest == nil:
		return nil, errQueueBusy
	case s.changing[consumer]:
		return latest, nil
	case latest == nil, s.outdated[consumer], time.Since(latest.At) >= scanLife, len(latest.rows) == 0 && latest.At.Before(asked):
		return nil, nil
	}
	return latest, nil
}

// scanFor returns the scan that q names, or else a recent one.
func (s *scanner) scanFor(ctx context.Context, q query) (found *scan, err error) {
	if q.mark != "" {
		return s.marked(q)
	}
	asked := time.Now()
	if found, err = s.recent(q.Consumer, asked); found != nil || err != nil {
		return found, err
	}
	err = s.withQueue(ctx, q.Consumer, func(queue deadletter.Store) error {
		if found, err = s.recent(q.Consumer, asked); found != nil || err != nil {
			return err // another page has scanned meanwhile
		}
		return s.counting[q.Consumer].take(ctx, func() error {
			if found, err = takeScan(ctx, q.Consumer, queue); err == nil {
				s.keep(found)
			}
			return err
		})
	})
	return found, err
}

func (s *scanner) marked(q query) (*scan, error) {
	if found := s.held(q.Consumer, q.mark); found != nil {
		return found, nil
	}
	return nil, errScanGone
}

func (s *scanner) keep(latest *scan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.outdated, latest.consumer)
	kept, bytes := []*scan{latest}, latest.bytes
	for _, older := range s.kept {
		if older.consumer == latest.consumer && older.mark == latest.mark {
			continue
		}
		if bytes += older.bytes; bytes > keptBytes || len(kept) == keptScans {
			break
		}
		kept = append(kept, older)
	}
	s.kept = kept
}

func (s *scanner) refresh(consumer string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outdated[consumer] = true
}

func (s *scanner) glance(_ context.Context, consumer string, w window) (g glance, _ error) {
	if latest := s.held(consumer, ""); latest != nil {
		g.arrivals = w.count(latest.rows)
	}
	g.scan, _ = s.recent(consumer, time.Time{}) // a queue that is in use and has no scan adds nothing
	return g, nil
}

func (s *scanner) groups(ctx context.Context, consumer string) (grouping, error) {
	found, err := s.scanFor(ctx, query{Consumer: consumer})
	if err != nil {
		return grouping{}, err
	}
	groups, _, err := deadletter.Groups(ctx, found, deadletter.Filter{})
	return grouping{found.extent(), groups[:min(len(groups), maxGroups)], len(groups), len(found.rows)}, err
}

func (s *scanner) list(ctx context.Context, q query) (listing, error) {
	if q.Resolved {
		return listing{}, refuse(http.StatusNotFound, "There is no archive", "Only an archive remembers letters that were redriven or deleted.")
	}
	found, err := s.scanFor(ctx, q)
	if err != nil {
		return listing{}, err
	}
	letters, from := found.where(q).rows, 0
	if q.next != "" {
		if from, err = strconv.Atoi(q.next); err != nil || from < 0 {
			return listing{}, errNoPage
		}
	}
	l := listing{extent: found.extent(), Count: len(letters)}
	if letters = letters[min(from, len(letters)):]; len(letters) > pageSize {
		letters, l.Next = letters[:pageSize], strconv.Itoa(from+pageSize)
	}
	l.Rows = letters
	return l, nil
}

func (s *scanner) get(ctx context.Context, q query) (row, extent, error) {
	found, err := s.scanFor(ctx, q)
	if err != nil {
		return row{}, extent{}, err
	}
	switch rows := found.where(q).rows; {
	case len(rows) == 1:
		return rows[0], found.extent(), nil
	case len(rows) > 1:
		return row{}, extent{}, errManyLetters
	case found.Shortfall != "":
		return row{}, extent{}, refuse(http.StatusNotFound, "The scan did not find this letter",
			"It may still be in the queue: %s.", clip(maxShownField, found.Shortfall))
	default:
		return row{}, extent{}, refuse(http.StatusNotFound, "No such letter",
			"It was not in the queue when that was scanned, %s. It may have been redriven or deleted, or have arrived since.", ago(found.At))
	}
}

func (s *scanner) relatives(_ context.Context, consumer string, letter row) (original, edit *row, _ error) {
	latest := s.held(consumer, "")
	if latest == nil {
		return nil, nil, nil
	}
	for i := range slices.Backward(latest.rows) {
		switch other := &latest.rows[i]; {
		case letter.EditOf != "" && other.ID == letter.EditOf:
			original = other
		case other.EditOf != "" && other.EditOf == letter.ID:
			edit = other
		}
	}
	return original, edit, nil
}

func (s *scanner) shown(_ context.Context, q query) (deadletter.Store, error) {
	found, err := s.marked(q)
	if err != nil {
		return nil, err
	}
	return found.where(q), nil
}

func (s *scanner) change(ctx context.Context, q query, _ archive.Note, act func(deadletter.Store) error) error {
	found, err := s.marked(q)
	if err != nil {
		return err
	}
	return s.withQueue(ctx, q.Consumer, func(queue deadletter.Store) error {
		s.setChanging(q.Consumer, true)
		defer s.setChanging(q.Consumer, false)
		return act(sieve{queue, found.where(q).rows})
	})
}

func (s *scanner) setChanging(consumer string, changing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changing[consumer], s.outdated[consumer] = changing, true
}
