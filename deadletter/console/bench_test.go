package console_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/bits"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
	public "github.com/mulligan/mulligan/deadletter/archive"
	"github.com/mulligan/mulligan/deadletter/console"
	"github.com/mulligan/mulligan/internal/archive"
)

var letterCount = flag.Int("letters", 100_000, "how many letters BenchmarkPages archives; at least 200")

// BenchmarkPages times whole pages, from the request to the last byte of HTML, on SQLite.
func BenchmarkPages(b *testing.B) {
	cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(inMemory))
	require.NoError(b, err)
	client, err := brokers.Open(b.Context(), cfg, memory.Driver())
	require.NoError(b, err)
	defer client.Close()
	letters, err := archive.Open(b.Context(), "sqlite://"+filepath.Join(b.TempDir(), "letters.db"))
	require.NoError(b, err)
	defer letters.Close()
	handler := console.New(client, console.WithArchive((*public.Archive)(letters)), console.AllowChanges())
	defer handler.Close()

	queue, err := client.DeadLetters("billing")
	require.NoError(b, err)
	store := letters.StoreOf(queue)
	fill(b, store, *letterCount)
	groups, _, err := store.Groups(b.Context(), 1)
	require.NoError(b, err)
	oldest, err := store.Where(deadletter.Filter{Groups: []string{groups[0].ID}, Until: groups[0].First.Add(150 * spacing(*letterCount))}).Page(b.Context(), "", 1)
	require.NoError(b, err)
	require.NotEmpty(b, oldest.Next)

	group := "/letters?consumer=billing&group=" + groups[0].ID
	for _, page := range []struct{ name, path, want string }{
		{"Overview", "/", "dead letters at 1 of 4"},
		{"Overview30Days", "/?range=30d", "dead letters at 1 of 4"},
		{"Groups", "/groups?consumer=billing", "has no price"},
		{"FirstPage", group, "Older"},
		{"DeepPage", group + "&next=" + url.QueryEscape(oldest.Next), "Older"},
	} {
		b.Run(page.name, func(b *testing.B) {
			// Filling takes more memory than serving, so the peak starts anew.
			debug.FreeOSMemory()
			require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
			var slowest time.Duration
			for b.Loop() {
				reply, began := httptest.NewRecorder(), time.Now()
				handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, page.path, nil))
				slowest = max(slowest, time.Since(began))
				require.Contains(b, reply.Body.String(), page.want)
			}
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
			b.ReportMetric(peakMiB(b), "peak-MiB")
		})
	}
}

// spacing puts all the letters within the default chart, which is its worst case.
func spacing(count int) time.Duration { return 23 * time.Hour / time.Duration(count) }

// fill adds letters of 1 KiB, in groups of a half, a quarter and so on.
func fill(b *testing.B, store deadletter.Store, count int) {
	causes := []string{"order %d has no price", "card %d was declined", "no customer %d", "stock of item %d is locked"}
	payload, now := bytes.Repeat([]byte("order 17"), 128), time.Now()
	var batch []deadletter.Letter
	for i := range count {
		l := letter(deadletter.NewID(""), fmt.Sprintf(causes[min(bits.TrailingZeros(uint(i+1)), len(causes)-1)], i), "")
		l.Payload, l.FailedAt = payload, now.Add(-time.Duration(count-i)*spacing(count))
		batch = append(batch, l)
		if len(batch) == 10_000 || i == count-1 {
			require.NoError(b, store.Add(b.Context(), batch))
			batch = nil
		}
	}
}

func peakMiB(b *testing.B) float64 {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	peak, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	return peak / 1024
}
