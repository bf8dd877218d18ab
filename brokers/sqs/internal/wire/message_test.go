package wire

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mulligan/mulligan/deadletter"
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

var anyBytes = rapid.OneOf(
	rapid.SliceOf(rapid.Byte()),
	rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }),
	rapid.SampledFrom([][]byte{nil, {}, []byte("42"), []byte("order-17"), []byte(noBody), []byte("\uffff"), []byte(generatedGroup + "x")}),
)

var anyHeader = rapid.Custom(func(t *rapid.T) deadletter.Header {
	return deadletter.Header{
		Name: rapid.OneOf(rapid.StringMatching(`[a-z.]{1,3}`), rapid.String(),
			rapid.SampledFrom([]string{deadletter.UUIDHeader, packedAttribute, "AWS.x", "\xff", strings.Repeat("n", 257)})).Draw(t, "name"),
		Type:  rapid.SampledFrom([]string{"", "", "", "sqs:Number", "sqs:Binary.gif", "sqs:String", "sqs:", "String", "amqp:int32"}).Draw(t, "type"),
		Value: anyBytes.Draw(t, "value"),
	}
}).Filter(func(h deadletter.Header) bool {
	// With an SQS type, this name stands for a damaged message.
	return h.Name != packedAttribute || !strings.HasPrefix(h.Type, typePrefix)
})

func TestDecodeUndoesEncode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		msg := deadletter.Message{Key: anyBytes.Draw(t, "key"), Payload: anyBytes.Draw(t, "payload")}
		msg.Headers = append(msg.Headers, rapid.SliceOfN(anyHeader, 0, 4).Draw(t, "headers")...)
		for i := range rapid.IntRange(0, 12).Draw(t, "ordinary headers") {
			msg.Headers = append(msg.Headers, deadletter.Header{Name: fmt.Sprint("h", i), Value: []byte("v")})
		}
		slices.SortStableFunc(msg.Headers, func(a, b deadletter.Header) int { return cmp.Compare(a.Name, b.Name) })
		names := rapid.SampledFrom([]string{traceProperty, groupProperty, "content_type"})
		for name, value := range rapid.MapOf(names, rapid.SampledFrom([]string{"", "order-17", "two words"})).Draw(t, "properties") {
			setProperty(&msg, name, value)
		}
		record, fifo := anyBytes.Draw(t, "record"), rapid.Bool().Draw(t, "fifo")

		w := Encode(msg, record, fifo)
		require.True(t, w.body != "" && isText(w.body))
		require.LessOrEqual(t, len(w.attributes), maxAttributes)
		require.True(t, groupID.MatchString(w.group) || !fifo && w.group == "")
		for name, attr := range w.attributes {
			require.Regexp(t, attributeName, name)
			require.True(t, attr.value != "" && (attr.kind() == "Binary" || isText(attr.value)))
		}

		got, gotRecord, err := decode(w)
		require.NoError(t, err)
		require.Equal(t, msg, got)
		require.Equal(t, record, gotRecord)
	})
}

// So a message that SQS delivered is never too large to be sent on with no record.
func TestEncodeUndoesDecode(t *testing.T) {
	names := rapid.OneOf(rapid.StringMatching(`[a-z]{1,3}`), rapid.Just(packedAttribute))
	values := rapid.SampledFrom([]attribute{{"String", "x"}, {"String.x", `{"v":2}`}, {"Number", "1e3"}, {"Binary", "\x00"}})
	rapid.Check(t, func(t *rapid.T) {
		w := Message{
			body:       rapid.StringMatching(`[ -~]+`).Draw(t, "body"),
			attributes: rapid.MapOfN(names, values, 0, maxAttributes).Draw(t, "attributes"),
			group:      rapid.StringMatching(`[!-~]{0,9}`).Draw(t, "group"),
		}
		msg, record, _ := decode(w)
		require.Equal(t, w, Encode(msg, record, false))
	})
}

func TestGroupOfAStoredRetryOrLetterIsItsKey(t *testing.T) {
	stored := Message{body: "order", group: "order-17", attributes: map[string]attribute{deadletter.RecordHeader: {"String", `{"v":1}`}}}
	msg, record, err := decode(stored)
	require.NoError(t, err)
	assert.Equal(t, deadletter.Message{Payload: []byte("order"), Key: []byte("order-17")}, msg)
	assert.Equal(t, stored, Encode(msg, record, false))
}

func TestStoredFormatIsVersionOne(t *testing.T) {
	header := func(name, kind, value string) deadletter.Header {
		return deadletter.Header{Name: name, Type: kind, Value: []byte(value)}
	}
	var ten []deadletter.Header
	for i := range 10 {
		ten = append(ten, header(fmt.Sprint("a", i), "sqs:Number", fmt.Sprint(i)))
	}
	for name, msg := range map[string]deadletter.Message{
		"binary-body":    {Payload: []byte{0, 1, 0xff}},
		"empty-body":     {Payload: []byte{}},
		"null-body":      {},
		"ten-attributes": {Payload: []byte("order"), Headers: ten},
		"awkward-headers": {
			Payload: []byte("order"), Key: []byte("two words"), Properties: map[string]string{"content_type": "text/plain"},
			Headers: []deadletter.Header{
				header("bad name", "", "x"), header("bytes", "", "\xff"), header("count", "amqp:int32", "7"), header("empty", "", ""),
				{Name: "null"}, header("twice", "", "1"), header("twice", "", "2"),
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			const record = `{"v":1}`
			w := Encode(msg, []byte(record), msg.Key != nil)
			stored := map[string]string{"body": w.body, "group": w.group}
			for name, attr := range w.attributes {
				stored["attribute "+name+" "+attr.dataType] = attr.value
			}
			got, err := json.MarshalIndent(stored, "", "  ")
			require.NoError(t, err)
			path := filepath.Join("..", "..", "testdata", "v1", name+".json")
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.JSONEq(t, string(want), string(got))

			decoded, _, err := decode(w)
			require.NoError(t, err)
			assert.Equal(t, msg, decoded)
		})
	}
}
