package archive_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

var (
	letterCount = flag.Int("letters", 100_000, "how many letters the benchmarks use")
	existing    = flag.String("archive", "", "the URL of an archive that BenchmarkRead fills once and keeps")
)

const benchConsumer = "bench"

// causes give groups of a half, a quarter and so on.
var causes = []string{"dial tcp 10.0.0.7:%d: i/o timeout", "order %d has no price", "card %d was declined", "no customer %d", "stock of item %d is locked"}

// fill adds letters of 1 KiB, one a second up to now, until there are n.
func fill(b *testing.B, store deadletter.Store, have, n int) {
	payload, began := bytes.Repeat([]byte("order 17"), 128), time.Now().Add(-time.Duration(n)*time.Second)
	var batch []deadletter.Letter
	for i := have; i < n; i++ {
		cause := 0
		for cause < len(causes)-1 && i>>cause&1 == 1 {
			cause++
		}
		at, text := began.Add(time.Duration(i)*time.Second), fmt.Sprintf(causes[cause], i)
		batch = append(batch, deadletter.Letter{
			Record: deadletter.Record{
				Version: deadletter.RecordVersion, ID: deadletter.NewID(""), Topic: "orders", Consumer: benchConsumer, Reason: deadletter.ReasonExhausted,
				Error: text, Attempts: 1, FirstFailedAt: at, FailedAt: at, History: []deadletter.Failure{{Attempt: 1, At: at, Error: text}},
			},
			Message: deadletter.Message{Key: fmt.Append(nil, "customer-", i), Payload: payload},
		})
		if len(batch) == 10_000 || i == n-1 {
			require.NoError(b, store.Add(b.Context(), batch))
			batch = batch[:0]
		}
	}
}

// watchMemory reports the process's largest resident size from now until report.
func watchMemory(b *testing.B) (report func()) {
	debug.FreeOSMemory()
	require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	return func() {
		peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))
		b.ReportMetric(must(strconv.ParseFloat(string(peak[1]), 64))/1024, "peak-MiB")
	}
}

func BenchmarkRead(b *testing.B) {
	if *existing != "" {
		b.Run("Existing", func(b *testing.B) { benchmarkRead(b, *existing) })
		return
	}
	for _, name := range slices.Sorted(maps.Keys(databases)) {
		b.Run(name, func(b *testing.B) { benchmarkRead(b, databases[name](b)) })
	}
}

func benchmarkRead(b *testing.B, location string) {
	ctx, store := b.Context(), open(b, location).Store(benchConsumer)
	fill(b, store, summary(b, store).Unresolved, *letterCount)
	run := func(name string, read func()) {
		b.Run(name, func(b *testing.B) {
			defer watchMemory(b)()
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				read()
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
		})
	}
	all := summary(b, store)
	groups, _, err := store.Groups(ctx, 50)
	require.NoError(b, err)
	group := store.Where(deadletter.Filter{Groups: []string{groups[0].ID}})
	deep := must(group.Where(deadletter.Filter{Until: all.Oldest.Add(10 * time.Minute)}).Page(ctx, "", 1)).Next
	require.NotEmpty(b, deep)

	run("Groups", func() {
		_, total, err := store.Groups(ctx, 50)
		require.NoError(b, err)
		require.Equal(b, len(causes), total)
	})
	views := func(suffix string, store, group *archive.Store) {
		run("Overview"+suffix, func() {
			summary(b, store)
			must(store.Arrivals(ctx, time.Now().Add(-24*time.Hour), time.Hour, 24))
		})
		page := func(next string) func() {
			return func() {
				summary(b, group)
				require.Len(b, must(group.Page(ctx, next, 50)).Items, 50)
			}
		}
		run("FirstPage"+suffix, page(""))
		run("DeepPage"+suffix, page(deep))
	}
	views("", store, group)
	views("AsOf", store.AsOf(all.Seq-1000), group.AsOf(all.Seq-1000))
}

// BenchmarkCollect starts with an empty file, or with -archive.
func BenchmarkCollect(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(realQueues)) {
		b.Run(name, func(b *testing.B) {
			location := *existing
			if location == "" {
				location = sqliteURL(b)
			}
			queue, store := realQueues[name](b), open(b, location).Store("collected")
			for b.Loop() {
				b.StopTimer()
				fill(b, queue, 0, *letterCount)
				report := watchMemory(b)
				b.StartTimer()
				require.Equal(b, *letterCount, collect(b, store, queue))
				report()
			}
			b.ReportMetric(float64(b.N**letterCount)/b.Elapsed().Seconds(), "letters/s")
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
