package wire

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mulligan/mulligan/deadletter"
)

var (
	anyBytes  = rapid.SliceOfN(rapid.Byte(), 0, 8)
	anyString = rapid.OneOf(rapid.StringN(0, 8, 32), rapid.Map(anyBytes, func(b []byte) string { return string(b) }))
	anyTime   = rapid.Map(rapid.Int64Range(0, 1<<50), func(seconds int64) time.Time { return time.Unix(seconds, 0) })
)

func anyTable(depth int) *rapid.Generator[amqp.Table] {
	names := rapid.OneOf(anyString, rapid.Just(deadletter.KeyHeader))
	return rapid.Map(rapid.MapOfN(names, anyValue(depth), 0, 5), func(m map[string]any) amqp.Table { return m })
}

func anyValue(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int8().AsAny(), rapid.Uint8().AsAny(), rapid.Int16().AsAny(),
		rapid.Uint16().AsAny(), rapid.Int32().AsAny(), rapid.Uint32().AsAny(), rapid.Int64().AsAny(), rapid.Float32().AsAny(),
		rapid.Float64().AsAny(), rapid.Make[amqp.Decimal]().AsAny(), anyString.AsAny(), anyBytes.AsAny(), anyTime.AsAny(),
		rapid.Just[any]([]any(nil)), // amqp091 reads an empty array as nil
	}
	if depth > 0 {
		kinds = append(kinds, anyTable(depth-1).AsAny(), rapid.SliceOfN(anyValue(depth-1), 1, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestTheStoredFormLosesNothingEvenThroughJSON(t *testing.T) {
	messages := rapid.Custom(func(t *rapid.T) amqp.Publishing {
		msg := amqp.Publishing{
			Headers: anyTable(2).Draw(t, "headers"), Body: anyBytes.Draw(t, "body"), DeliveryMode: amqp.Persistent,
			Priority: rapid.Uint8().Draw(t, "priority"), Timestamp: rapid.OneOf(rapid.Just(time.Time{}), anyTime).Draw(t, "timestamp"),
		}
		for _, property := range textProperties(&msg) {
			*property = anyString.Draw(t, "property")
		}
		return msg
	})
	for seed := range 500 {
		msg := messages.Example(seed)
		text, err := json.Marshal(deadletter.Letter{Message: ToMessage(msg)})
		require.NoError(t, err)
		var letter deadletter.Letter
		require.NoError(t, json.Unmarshal(text, &letter))
		restored, err := fromMessage(letter.Message)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, msg, restored, "seed %d", seed)
	}
}

func TestSpellingsAreThoseOfTheGoldenFile(t *testing.T) {
	golden, err := os.ReadFile("../../testdata/message-v1.json")
	require.NoError(t, err)
	var letter deadletter.Letter
	require.NoError(t, json.Unmarshal(golden, &letter))
	assert.Equal(t, letter.Message, ToMessage(amqp.Publishing{
		Body: []byte("body"), ContentType: "text/plain", CorrelationId: "\xff", Priority: 3, Timestamp: time.Unix(1700000000, 0),
		Headers: amqp.Table{
			"array": []any{int8(1), "a b"}, "bool": true, "bytes": []byte{0xff}, "decimal": amqp.Decimal{Scale: 2, Value: 314},
			"float": 0.1, "null": nil, "string": "text", "table": amqp.Table{"n": int64(1)}, "time": time.Unix(1, 0),
			deadletter.KeyHeader: int32(17),
		},
	}))
}

func TestHeaderWithABadValueIsNamed(t *testing.T) {
	for kind, value := range map[string]string{"int8": "300", "decimal": "1e-2x", "table": "{", "array": `[{"type":"bool"}]`, "complex": "1"} {
		_, err := fromMessage(deadletter.Message{Headers: []deadletter.Header{{Name: "n", Type: typePrefix + kind, Value: []byte(value)}}})
		assert.ErrorContains(t, err, `header "n": the value is no AMQP`)
	}
}
