package console

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers"
)

// summaryTimeout is how long a database may hang before the overview calls it down.
const summaryTimeout = 3 * time.Second

// identify has the brokers say who they are, which the archive needs to know. It
// comes before [summaryTimeout] starts, or a slow broker would pass for a dead database.
func (h *Handler) identify(ctx context.Context, consumers ...string) {
	if h.archive == nil {
		return
	}
	var asking sync.WaitGroup
	for _, name := range consumers {
		asking.Go(func() { h.queues[name].Owner(ctx) })
	}
	asking.Wait()
}

type overviewPage struct {
	frame
	Window    window
	Consumers []consumerStatus
	// Letters counts those of the WithLetters consumers, and Unknown the consumers that may have more.
	Letters, WithLetters, Unknown int
	HealthErr, ArchiveErr         error
}

func (h *Handler) overview(w http.ResponseWriter, r *http.Request) error {
	names := h.client.Consumers()
	health := h.health.start()
	stats := make([]func() answer[brokers.Stats], len(names))
	for i, name := range names {
		stats[i] = h.stats[name].start()
	}
	page := overviewPage{frame: h.frame("Consumers"), Window: windowNamed(r.FormValue("range")), Consumers: make([]consumerStatus, len(names))}
	h.identify(r.Context(), names...)
	ctx, cancel := context.WithTimeout(r.Context(), summaryTimeout)
	defer cancel()
	var readers errgroup.Group
	readers.SetLimit(4)
	for i, name := range names {
		readers.Go(func() error {
			page.Consumers[i] = h.statusOf(ctx, name, stats[i](), page.Window)
			return page.Consumers[i].ArchiveErr
		})
	}
	page.ArchiveErr, page.HealthErr = readers.Wait(), health().Err
	page.Refresh = slowRefresh
	for _, s := range page.Consumers {
		if s.Queues.Pending {
			page.Refresh = quickRefresh
		}
		if s.Letters > 0 {
			page.Letters, page.WithLetters = page.Letters+s.Letters, page.WithLetters+1
		}
		if s.Uncounted || len(s.Unclaimed) > 0 {
			page.Unknown++
		}
	}
	return render(w, http.StatusOK, "overview", page)
}
