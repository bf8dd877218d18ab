package commitlog

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func goldenCommit(t testing.TB) Commit {
	data, err := os.ReadFile("../../testdata/commit-v1.txt")
	require.NoError(t, err)
	return Commit{1000, strings.TrimSpace(string(data))}
}

func TestCommitMetadataVersion1(t *testing.T) {
	o, s := Restore(goldenCommit(t))
	assert.Equal(t, []int64{1000, 1003, 1300}, o.Open)
	assert.EqualValues(t, 1350, o.Next)
	assert.Equal(t, map[int64]Hold{1003: {Spent: 2, Due: time.Unix(1772359260, 0)}}, o.Holds)
	assert.Equal(t, running, s)
	assert.Zero(t, o.NextEpoch, "its time is no epoch")
	again, _ := Restore(o.Commit(s))
	assert.Equal(t, o, again)
}

func TestTheDocumentedCommit(t *testing.T) {
	o, s := Restore(Commit{1000, "mulligan1:AQAD6AcDqQIy"})
	assert.Equal(t, []int64{1000, 1003, 1300}, o.Open)
	assert.EqualValues(t, 1350, o.Next)
	assert.Equal(t, running, s)
	assert.Equal(t, Commit{1000, "mulligan1:AQAD6AcDqQIy"}, o.Commit(s))
}

func TestTheEpochIsKeptWithNothingOpen(t *testing.T) {
	o := Offsets{Next: 150, Seen: 150, NextEpoch: 8}
	c := o.Commit(stopped)
	assert.Equal(t, Commit{150, "mulligan1:AAgAlgE"}, c)
	restored, s := Restore(c)
	assert.Equal(t, o, restored)
	assert.Equal(t, stopped, s)
}

func TestOffsetsStopBeforeTheMetadataOutgrowsItsLimit(t *testing.T) {
	for _, strict := range []bool{false, true} {
		for _, gap := range []int64{1, 200, 1 << 30} {
			var o Offsets
			keys := func() int {
				if strict {
					return len(o.Open) + 1
				}
				return 0
			}
			offset := int64(1 << 60)
			for ; o.Begin(offset, keys()) == Admitted; offset += gap {
				if strict {
					o.Hold(offset, Hold{Spent: 999_999, Due: time.Now().Truncate(time.Second)})
				}
			}
			c := o.Commit(running)
			assert.LessOrEqual(t, len(c.Metadata), MetadataLimit)
			assert.Greater(t, len(c.Metadata), MetadataLimit*9/10)
			restored, _ := Restore(c)
			assert.Equal(t, o.Open, restored.Open)
			assert.Equal(t, o.Holds, restored.Holds)

			o.Finish(o.Open[0])
			assert.Equal(t, Admitted, o.Begin(offset, keys()))
		}
	}
}

func TestMetadataThatCannotBeTrustedIsIgnored(t *testing.T) {
	valid := goldenCommit(t).Metadata
	for name, c := range map[string]Commit{
		"another client's": {1000, "host-12"},
		"a later version":  {1000, strings.Replace(valid, "1:", "2:", 1)},
		"cut short":        {1000, valid[:len(valid)-4]},
		"not base64":       {1000, metadataPrefix + "!!"},
		"overflowing":      {1000, metadataPrefix + "B____________wE"},
		"after a reset":    {3, valid},
	} {
		o, s := Restore(c)
		assert.Equal(t, Offsets{Next: c.Offset, Seen: c.Offset}, o, name)
		assert.Zero(t, s, name)
	}
}

// Whatever a group holds, the consumer resumes at its offset, and what it then
// commits fits and means the same.
func FuzzRestore(f *testing.F) {
	f.Add(goldenCommit(f).Offset, goldenCommit(f).Metadata)
	f.Add(int64(7), (&Offsets{Next: 7}).Commit(running).Metadata)
	f.Fuzz(func(t *testing.T, offset int64, metadata string) {
		o, s := Restore(Commit{offset, metadata})
		again := o.Commit(s)
		require.Equal(t, offset, again.Offset)
		require.LessOrEqual(t, len(again.Metadata), MetadataLimit)
		restored, _ := Restore(again)
		require.Equal(t, o, restored)
	})
}
