package deadletter_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

const lineStart = `{"v":1,"id":"a","reason":"broker","payload":"",`

func allocatedBy(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func readAll(t *testing.T, r io.Reader) (letters []deadletter.Letter, err error) {
	err = deadletter.ReadExport(t.Context(), r, deadletter.Filter{}, func(letter deadletter.Letter) error {
		letters = append(letters, letter)
		return nil
	})
	return letters, err
}

// endlessLine counts the bytes that are read from it.
type endlessLine struct{ read int }

func (l *endlessLine) Read(p []byte) (int, error) {
	clear(p)
	l.read += len(p)
	return len(p), nil
}

func TestALineWithNoEndIsRefusedAtTheLimit(t *testing.T) {
	var line endlessLine
	var err error
	allocated := allocatedBy(func() { _, err = readAll(t, &line) })
	assert.ErrorContains(t, err, "line 1: it is over the limit of 128 MiB")
	assert.Less(t, line.read, 129<<20)
	assert.Less(t, allocated, 160<<20)
}

func TestALetterOfTooManyPartsIsRefusedBeforeItIsBuilt(t *testing.T) {
	const parts = "over the limit of 600,000"
	for name, c := range map[string]struct{ fields, want string }{
		"history":          {`"history":[` + strings.Repeat(`{},`, 700_000) + `{}]`, parts},
		"headers":          {`"headers":[` + strings.Repeat(`{},`, 700_000) + `{}]`, parts},
		"repeated lists":   {strings.Repeat(`"history":[{},{},{}],`, 250_000) + `"x":0`, parts},
		"unknown fields":   {strings.Repeat(`"x":0,`, 2_000_000) + `"x":0`, parts},
		"fields in a list": {`"history":[` + strings.Repeat(`{"a":0,"b":0,"c":0,"d":0},`, 450_000) + `{}]`, parts},
		"properties":       {`"properties":{` + strings.Repeat(`"":"",`, 2_000_000) + `"":""}`, parts},
		"nesting":          {`"x":` + strings.Repeat(`[`, 4<<20), "exceeded max depth"},
		"a long time":      {`"failed_at":"` + strings.Repeat(`9`, 4<<20) + `"`, `"failed_at"`},
	} {
		t.Run(name, func(t *testing.T) {
			line := []byte(lineStart + c.fields + "}")
			var lineErr, headerErr error
			assert.Less(t, allocatedBy(func() { _, lineErr = readAll(t, bytes.NewReader(line)) }), 32<<20)
			assert.Less(t, allocatedBy(func() { _, headerErr = deadletter.ParseRecord(line) }), 8<<20)
			assert.ErrorAs(t, lineErr, new(*deadletter.LineError))
			for _, err := range []error{lineErr, headerErr} {
				require.Error(t, err)
				require.Less(t, len(err.Error()), 400)
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestTheFullestMessageOfOneMebibyteIsExportedAndRead(t *testing.T) {
	record := `{"v":1,"id":"a","reason":"broker","history":[` + strings.Repeat(`{},`, 1<<20/3) + `{}]}`
	for _, letter := range []deadletter.Letter{
		{Record: parse(t, []byte(record))},
		{Record: exported()[0].Record, Message: deadletter.Message{Headers: make([]deadletter.Header, 1<<20/2)}},
	} {
		line, err := letter.MarshalJSON()
		require.NoError(t, err)
		read, err := readAll(t, bytes.NewReader(line))
		require.NoError(t, err)
		assert.Equal(t, []int{len(letter.History), len(letter.Headers)}, []int{len(read[0].History), len(read[0].Headers)})
	}
}

type batchSizes struct {
	deadletter.Store
	sizes []int
}

func (b *batchSizes) Add(_ context.Context, batch []deadletter.Letter) error {
	b.sizes = append(b.sizes, len(batch))
	return nil
}

func TestABatchIsBoundedByItsHeadersToo(t *testing.T) {
	line := fmt.Sprintf(`%s"headers":[{"name":"a","value":"%s"}]}`+"\n", lineStart, strings.Repeat("x", 1<<20))
	var store batchSizes
	_, err := deadletter.Import(t.Context(), &store, deadletter.Filter{}, strings.NewReader(strings.Repeat(line, 10)))
	require.NoError(t, err)
	assert.Equal(t, []int{8, 2}, store.sizes)
}

func TestAHeaderWithNoNameIsRefusedAndAnEmptyNameIsNot(t *testing.T) {
	for _, header := range []string{`{"key":"tenant","value":"acme"}`, `{"name":null,"value":"acme"}`} {
		_, err := readAll(t, strings.NewReader(lineStart+`"headers":[{"name":"","value":""},`+header+`]}`))
		assert.ErrorContains(t, err, `line 1: a header has no "name"`)
	}
	_, err := readAll(t, strings.NewReader(lineStart+`"headers":[{"name":"","value":"acme"}]}`))
	assert.NoError(t, err)
}
