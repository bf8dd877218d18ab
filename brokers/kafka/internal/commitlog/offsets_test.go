package commitlog

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A partition with gaps passes from owner to owner. Whatever order records
// finish in, none is skipped before it has finished or repeated after.
func TestOffsetsNeitherSkipNorRepeat(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		var log []int64
		offset := rapid.Int64Range(0, 1<<50).Draw(t, "first")
		for range 60 {
			log = append(log, offset)
			offset += rapid.SampledFrom([]int64{1, 1, 1, 2, 200, 70_000}).Draw(t, "gap")
		}
		o, _ := Restore(Commit{Offset: NoOffset})
		position := 0
		running, finished := map[int64]bool{}, map[int64]bool{}

		t.Repeat(map[string]func(*rapid.T){
			"read": func(t *rapid.T) {
				for range rapid.IntRange(1, 8).Draw(t, "count") {
					if position == len(log) {
						return
					}
					offset := log[position]
					position++
					require.Equal(t, finished[offset], o.Begin(offset, 0) == AlreadyFinished, "offset %d", offset)
					if !finished[offset] {
						running[offset] = true
					}
				}
			},
			"finish": func(t *rapid.T) {
				if len(running) == 0 {
					t.Skip()
				}
				offset := rapid.SampledFrom(slices.Sorted(maps.Keys(running))).Draw(t, "offset")
				o.Finish(offset)
				delete(running, offset)
				finished[offset] = true
			},
			"hand over, after compaction": func(t *rapid.T) {
				c := o.Commit(stopped)
				if i := rapid.IntRange(0, 3*len(log)).Draw(t, "compacted"); i < len(log) {
					log = slices.Delete(log, i, i+1)
				}
				o, _ = Restore(c)
				position, _ = slices.BinarySearch(log, c.Offset)
				clear(running)
			},
			"": func(t *rapid.T) {
				c := o.Commit(stopped)
				for _, offset := range log {
					require.True(t, finished[offset] || offset >= c.Offset, "the commit %d passes %d", c.Offset, offset)
				}
				restored, _ := Restore(c)
				require.Equal(t, restored.gapBytes, o.gapBytes)
				for _, offset := range o.Open {
					require.True(t, running[offset] || offset >= o.Seen, "%d can never finish", offset)
				}
			},
		})
	})
}
