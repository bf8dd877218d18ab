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
)

const (
	// scanLife is how long pages share a scan. Each one hides letters for a moment,
	// and counts as a delivery on RabbitMQ and SQS.
	scanLife = 2 * time.Minute
	// Older scans are kept within these bounds, for the pages that still show them.
	keptScans, keptBytes = 100, 64 << 20
)

var (
	errScanGone = newProblem(http.StatusConflict, "That scan has been forgotten",
		"The console no longer knows which letters you were looking at. Nothing was done: open the list again.")
	errQueueBusy = newProblem(http.StatusConflict, "The queue is in use", "A redrive or a deletion is reading it. Look again when that has ended.")
)

// queueBackend is the queues as a backend, for a console with no archive.
type queueBackend struct {
	queues map[string]*brokers.DeadLetterQueue
	// reading lets one scan or change at a time at each queue, since they hide letters
	// from each other. counting keeps a scan and a measurement apart, for the same reason.
	reading, counting map[string]ctxMutex

	mu sync.Mutex
	// kept has the latest first.
	kept               []*scan
	outdated, changing map[string]bool
}

// ctxMutex is a lock that can be waited for with a context.
type ctxMutex chan struct{}

func (m ctxMutex) with(ctx context.Context, use func() error) error {
	select {
	case m <- struct{}{}:
		defer func() { <-m }()
		return use()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func newQueueBackend(queues map[string]*brokers.DeadLetterQueue) *queueBackend {
	b := &queueBackend{queues: queues, reading: map[string]ctxMutex{}, counting: map[string]ctxMutex{}, outdated: map[string]bool{}, changing: map[string]bool{}}
	for name := range queues {
		b.reading[name], b.counting[name] = make(ctxMutex, 1), make(ctxMutex, 1)
	}
	return b
}

func (b *queueBackend) withQueue(ctx context.Context, consumer string, use func(deadletter.Store) error) error {
	return b.reading[consumer].with(ctx, func() error { return use(b.queues[consumer]) })
}

func (b *queueBackend) betweenScans(ctx context.Context, consumer string, use func() error) error {
	return b.counting[consumer].with(ctx, use)
}

func (b *queueBackend) snapshotOf(q query) snapshot {
	return snapshot{q.snapshot, b.keptScan(q.Consumer, q.snapshot)}
}

// keptScan returns the kept scan with that token, or the latest for "". It may be nil.
func (b *queueBackend) keptScan(consumer string, snapshot string) *scan {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, kept := range b.kept {
		if kept.consumer == consumer && (snapshot == "" || kept.token == snapshot) {
			return kept
		}
	}
	return nil
}

// sharedScan returns nil if it is time for a new scan. One that found nothing hid
// nothing, so it serves only the pages that were asked for before it ended.
func (b *queueBackend) sharedScan(consumer string, asked time.Time) (*scan, error) {
	latest := b.keptScan(consumer, "")
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.changing[consumer] && latest == nil:
		return nil, errQueueBusy
	case b.changing[consumer]:
		return latest, nil
	case latest == nil, b.outdated[consumer], time.Since(latest.At) >= scanLife, len(latest.rows) == 0 && latest.At.Before(asked):
		return nil, nil
	}
	return latest, nil
}

// scanFor returns the scan that q names, or else a recent one.
func (b *queueBackend) scanFor(ctx context.Context, q query) (found *scan, err error) {
	if q.snapshot != "" {
		return b.scanOfPage(q)
	}
	asked := time.Now()
	found, err = b.sharedScan(q.Consumer, asked)
	if found != nil || err != nil {
		return found, err
	}
	err = b.withQueue(ctx, q.Consumer, func(queue deadletter.Store) error {
		found, err = b.sharedScan(q.Consumer, asked)
		if found != nil || err != nil {
			return err // another page has scanned meanwhile
		}
		return b.counting[q.Consumer].with(ctx, func() error {
			found, err = takeScan(ctx, q.Consumer, queue)
			if err == nil {
				b.keep(found)
			}
			return err
		})
	})
	return found, err
}

func (b *queueBackend) scanOfPage(q query) (*scan, error) {
	if found := b.keptScan(q.Consumer, q.snapshot); found != nil {
		return found, nil
	}
	return nil, errScanGone
}

func (b *queueBackend) keep(latest *scan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.outdated, latest.consumer)
	kept, bytes := []*scan{latest}, latest.bytes
	for _, older := range b.kept {
		if older.consumer == latest.consumer && older.token == latest.token {
			continue
		}
		bytes += older.bytes
		if bytes > keptBytes || len(kept) == keptScans {
			break
		}
		kept = append(kept, older)
	}
	b.kept = kept
}

func (b *queueBackend) refresh(consumer string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.outdated[consumer] = true
}

func (b *queueBackend) summary(_ context.Context, consumer string, w window) (sum summary, _ error) {
	if latest := b.keptScan(consumer, ""); latest != nil {
		sum.arrivals = w.count(latest.rows)
	}
	sum.scan, _ = b.sharedScan(consumer, time.Time{}) // a queue that is in use and has no scan adds nothing
	return sum, nil
}

func (b *queueBackend) groups(ctx context.Context, consumer string) (grouping, error) {
	found, err := b.scanFor(ctx, query{Consumer: consumer})
	if err != nil {
		return grouping{}, err
	}
	groups, _, err := deadletter.Groups(ctx, found, deadletter.Filter{})
	return grouping{found.snapshot(), groups[:min(len(groups), maxGroups)], len(groups), len(found.rows)}, err
}

func (b *queueBackend) list(ctx context.Context, q query) (listing, error) {
	if q.Resolved {
		return listing{}, newProblem(http.StatusNotFound, "There is no archive", "Only an archive remembers letters that were redriven or deleted.")
	}
	found, err := b.scanFor(ctx, q)
	if err != nil {
		return listing{}, err
	}
	letters, from := found.where(q).rows, 0
	if q.next != "" {
		from, err = strconv.Atoi(q.next)
		if err != nil || from < 0 {
			return listing{}, errNoPage
		}
	}
	l := listing{snapshot: found.snapshot(), Count: len(letters)}
	letters = letters[min(from, len(letters)):]
	if len(letters) > pageSize {
		letters, l.Next = letters[:pageSize], strconv.Itoa(from+pageSize)
	}
	l.Rows = letters
	return l, nil
}

func (b *queueBackend) get(ctx context.Context, q query) (row, snapshot, error) {
	found, err := b.scanFor(ctx, q)
	if err != nil {
		return row{}, snapshot{}, err
	}
	switch rows := found.where(q).rows; {
	case len(rows) == 1:
		return rows[0], found.snapshot(), nil
	case len(rows) > 1:
		return row{}, snapshot{}, errManyLetters
	case found.Shortfall != "":
		return row{}, snapshot{}, newProblem(http.StatusNotFound, "The scan did not find this letter",
			"It may still be in the queue: %s.", clip(maxShownField, found.Shortfall))
	default:
		return row{}, snapshot{}, newProblem(http.StatusNotFound, "No such letter",
			"It was not in the queue when that was scanned, %s. It may have been redriven or deleted, or have arrived since.", ago(found.At))
	}
}

func (b *queueBackend) relatives(_ context.Context, consumer string, letter row) (original, edit *row, _ error) {
	latest := b.keptScan(consumer, "")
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

func (b *queueBackend) shown(_ context.Context, q query) (deadletter.Store, error) {
	found, err := b.scanOfPage(q)
	if err != nil {
		return nil, err
	}
	return found.where(q), nil
}

func (b *queueBackend) change(ctx context.Context, c confirmedChange, _ string, apply func(*deadletter.Selection) error) error {
	return b.withShown(ctx, c.letters, func(queue deadletter.Store, shown *scan) error {
		selection, err := deadletter.SelectAmong(ctx, queue, shown.letters())
		if err != nil {
			return err
		}
		return apply(selection)
	})
}

func (b *queueBackend) lend(ctx context.Context, q query, _ string, use func(deadletter.Store, deadletter.Filter) error) error {
	return b.withShown(ctx, q, func(queue deadletter.Store, shown *scan) error {
		var filter deadletter.Filter
		for i := range shown.rows {
			filter.IDs = append(filter.IDs, shown.rows[i].ID)
		}
		if filter.IsZero() {
			return errOutdated
		}
		return use(queue, filter)
	})
}

// withShown keeps pages off the queue while change runs.
func (b *queueBackend) withShown(ctx context.Context, q query, change func(queue deadletter.Store, shown *scan) error) error {
	found, err := b.scanOfPage(q)
	if err != nil {
		return err
	}
	return b.withQueue(ctx, q.Consumer, func(queue deadletter.Store) error {
		b.setChanging(q.Consumer, true)
		defer b.setChanging(q.Consumer, false)
		return change(queue, found.where(q))
	})
}

func (b *queueBackend) setChanging(consumer string, changing bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changing[consumer], b.outdated[consumer] = changing, true
}
