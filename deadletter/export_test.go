package deadletter_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// exported is what testdata/v1/export.jsonl holds.
func exported() []deadletter.Letter {
	letters := storetest.Letters("declined", 2)
	letters[1].Key, letters[1].Payload = nil, []byte("\x89PNG\r\n")
	foreign := deadletter.Raw{Message: headers("reason_poisoned", "no stock", "topic_poisoned", "orders"), Identity: "m-17", At: tenOClock}
	return append(letters, foreign.Letter())
}

func TestAnExportKeepsFormatVersion1(t *testing.T) {
	var file strings.Builder
	_, err := deadletter.Export(t.Context(), storeOf(t, exported()...), deadletter.Filter{}, &file)
	require.NoError(t, err)
	assert.Equal(t, golden(t, "export.jsonl")+"\n", file.String())
}

func TestAnExportThatCannotBeWrittenSaysSo(t *testing.T) {
	reader, closed := io.Pipe()
	require.NoError(t, reader.CloseWithError(errFault))
	for _, n := range []int{1, 1000} {
		_, err := deadletter.Export(t.Context(), storeOf(t, storetest.Letters("declined", n)...), deadletter.Filter{}, closed)
		assert.ErrorIs(t, err, errFault, "%d letters", n)
	}
}

func TestImportTakesAFileAsPeopleSaveIt(t *testing.T) {
	clean := golden(t, "export.jsonl")
	utf16 := []byte{0xff, 0xfe}
	for _, b := range []byte(clean + "\r\n") {
		utf16 = append(utf16, b, 0)
	}
	for name, file := range map[string]string{
		"no last newline": clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n",
		"BOM":             "\ufeff" + clean,
		"joined files":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\n\ufeff"),
		"blank lines":     "\n" + strings.ReplaceAll(clean, "\n", " \n\t\r\n\n ") + "\n\n",
		"UTF-16":          string(utf16),
	} {
		store := storeOf(t)
		added, err := deadletter.Import(t.Context(), store, deadletter.Filter{}, strings.NewReader(file))
		require.NoError(t, err, name)
		assert.Equal(t, 3, added, name)
		assert.Equal(t, exported(), storetest.List(t, store), name)
	}
}

func TestImportNamesABadLineAndWritesNothing(t *testing.T) {
	// More letters than one batch come first, and the limit is met before the bad line.
	good := "\ufeff" + strings.Repeat(golden(t, "export.jsonl")+"\r\n\r\n", 200)
	for line, cause := range map[string]string{
		`{"v":1,"id":"a","reason":"exh`: "unexpected end",
		`[{"v":1}]`:                     "not a JSON object",
		`{"order":17}`:                  `no "payload"`,
		`{"id":"a","reason":"broker","payload":""}`:                    "no version",
		`{"v":1,"reason":"broker","payload":""}`:                       `no "id"`,
		`{"v":1,"id":"a","reason":"broker","Payload":"x"}`:             `no "payload"`,
		`{"v":1,"id":"a","reason":"broker","payload":{"a":1}}`:         "must be a string",
		`{"v":1,"id":"a","reason":"broker","payload":""}{"v":1}`:       "after top-level value",
		`{"v":1,"id":"a","reason":"broker","payload":""} tru`:          "after top-level value",
		`{"v":1,"id":"a","reason":"broker","payload":""} {"v":`:        "after top-level value",
		"{\"v\":1,\"id\":\"a\",\"reason\":\"x\",\"payload\":\"\xe9\"}": "not UTF-8",
	} {
		store := storeOf(t)
		added, err := deadletter.Import(t.Context(), store, deadletter.Filter{Limit: 550}, strings.NewReader(good+line))
		var bad *deadletter.LineError
		if assert.ErrorAs(t, err, &bad, line) {
			assert.ErrorContains(t, err, "line 801: ", line)
			assert.ErrorContains(t, err, cause, line)
		}
		assert.Zero(t, added, line)
		assert.Zero(t, store.added, line)
	}
}

func TestAFailedReadIsNotBlamedOnALine(t *testing.T) {
	file := io.MultiReader(strings.NewReader(golden(t, "export.jsonl")[:50]), iotest.ErrReader(errFault))
	assert.ErrorIs(t, deadletter.ReadExport(t.Context(), file, deadletter.Filter{}, nil), errFault)
}

func TestImportBeginsWhereItsReaderStands(t *testing.T) {
	file, store := strings.NewReader("preamble\n"+golden(t, "export.jsonl")), storeOf(t)
	_, err := file.Seek(int64(len("preamble\n")), io.SeekStart)
	require.NoError(t, err)
	added, err := deadletter.Import(t.Context(), store, deadletter.Filter{Error: "declined", Limit: 1}, file)
	require.NoError(t, err)
	assert.Equal(t, 1, added)
	assert.Equal(t, []string{"declined-1"}, store.uuids())
}

func TestAnImportThatFailsCountsWhatItAdded(t *testing.T) {
	var file bytes.Buffer
	_, err := deadletter.Export(t.Context(), storeOf(t, storetest.Letters("declined", 1200)...), deadletter.Filter{}, &file)
	require.NoError(t, err)
	store := storeOf(t)
	store.fault = failFrom("Add", 3)
	added, err := deadletter.Import(t.Context(), store, deadletter.Filter{}, bytes.NewReader(file.Bytes()))
	assert.ErrorIs(t, err, errFault)
	assert.ErrorContains(t, err, "1000 letters were added and up to 200 more may have been")
	assert.Equal(t, 1000, added)
	assert.Len(t, store.uuids(), 1000)
}
