package deadletter_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

var tenOClock = time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)

// golden has no flag that rewrites the files: records in these formats are
// stored on brokers, so a change to one needs a new version.
func golden(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "v1", name))
	require.NoError(t, err)
	return strings.TrimSpace(string(data))
}

func waitingRecord() deadletter.Record {
	return deadletter.Record{
		Version: 1, ID: "5f0c2a9e41b7d3c86a1e90f4", Topic: "orders", Consumer: "billing",
		Error: "dial: timeout", Attempts: 1,
		FirstFailedAt: tenOClock, FailedAt: tenOClock, RetryAt: tenOClock.Add(time.Second),
		History: []deadletter.Failure{{Attempt: 1, At: tenOClock, Error: "dial: timeout"}},
	}
}

func redrivenRecord() deadletter.Record {
	r := waitingRecord()
	r.Attempts, r.Redrives, r.RetryAt, r.ReturnTo = 0, 1, time.Time{}, "orders-billing"
	r.Run, r.Probe, r.EditedAt = "K3QZ7MWD2HXA", deadletter.ProbeCanary, tenOClock.Add(time.Hour)
	return r
}

func fullRecord() deadletter.Record {
	last := tenOClock.Add(3100 * time.Millisecond)
	return deadletter.Record{
		Version: 1, ID: "5f0c2a9e41b7d3c86a1e90f4", Topic: "orders", Consumer: "billing",
		Reason: deadletter.ReasonExhausted, Error: "panic: <nil> & café", ErrorType: "panic", Attempts: 3, Redrives: 1,
		FirstFailedAt: tenOClock, FailedAt: last,
		History: []deadletter.Failure{
			{Attempt: 1, At: tenOClock, Error: "dial: timeout"},
			{Attempt: 3, At: last, Error: "panic: <nil> & café", Redrives: 1},
		},
		HistoryOmitted: 4,
		Origin: deadletter.Origin{
			Partition: new(int32(0)), Offset: new(int64(9007199254740993)), Exchange: "shop", RoutingKey: "orders",
			MessageID: "m-17", PublishedAt: tenOClock.Add(-time.Minute), Withheld: map[string]string{"expiration": "60000"},
		},
		Host: "billing-0", Stack: "goroutine 7 [running]:\n\tmain.go:17", Displaced: "{damaged", Truncated: true,
	}
}

func TestRecordsKeepFormatVersion1(t *testing.T) {
	for name, record := range map[string]deadletter.Record{"waiting.json": waitingRecord(), "dead.json": fullRecord(), "redriven.json": redrivenRecord()} {
		assert.Equal(t, golden(t, name), string(record.Encode(deadletter.MaxRecordSize)), name)
		assert.Equal(t, record, parse(t, []byte(golden(t, name))), name)
	}
}

func TestTheMinimalRecordKeepsFormatVersion1(t *testing.T) {
	record := fullRecord()
	record.Error = strings.Repeat("0123456789", 10)
	assert.Equal(t, golden(t, "minimal.json"), string(record.Encode(0)))
}

func TestALetterAsJSONKeepsFormatVersion1(t *testing.T) {
	letter := deadletter.Letter{Record: waitingRecord(), Message: deadletter.Message{
		Key: []byte("order-17"),
		Headers: []deadletter.Header{
			{Name: "trace", Value: []byte{0xff, 0x00}},
			{Name: "trace", Value: []byte{}},
			{Name: "\xfe", Value: nil},
			{Name: "priority", Type: "amqp:int32", Value: []byte("7")},
		},
		Properties: map[string]string{"content_type": "image/png"},
		Payload:    []byte("\x89PNG"),
	}}
	letter.Reason, letter.RetryAt = deadletter.ReasonPermanent, time.Time{}

	data, err := json.Marshal(letter)
	require.NoError(t, err)
	assert.Equal(t, golden(t, "letter.json"), string(data))

	var read deadletter.Letter
	require.NoError(t, json.Unmarshal([]byte(golden(t, "letter.json")), &read))
	assert.Equal(t, letter, read)
}

func TestTheVersionOfTheServiceIsOneMoreMember(t *testing.T) {
	record := fullRecord()
	record.Build = "v1.8.2"
	text := strings.Replace(golden(t, "dead.json"), `"host":"billing-0",`, `"host":"billing-0","version":"v1.8.2",`, 1)
	assert.Equal(t, text, string(record.Encode(deadletter.MaxRecordSize)))
	assert.Equal(t, record, parse(t, []byte(text)))
}
