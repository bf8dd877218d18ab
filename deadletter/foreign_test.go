package deadletter_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// headers returns a message with the given names and values.
func headers(pairs ...string) (msg deadletter.Message) {
	for i := 0; i < len(pairs); i += 2 {
		msg.Headers = append(msg.Headers, deadletter.Header{Name: pairs[i], Value: []byte(pairs[i+1])})
	}
	return msg
}

// sample is a file in testdata/formats: a message as another tool leaves it,
// and the fields of the record that must be read from it.
type sample struct {
	Message deadletter.Letter
	Move    *deadletter.Move
	// Sent is the message as a redrive sends it. Without it, that is the payload and no header.
	Sent *deadletter.Letter
	Want map[string]json.RawMessage
}

func samples(t testing.TB) map[string]sample {
	paths, err := filepath.Glob("testdata/formats/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	all := map[string]sample{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		var s sample
		require.NoError(t, json.Unmarshal(data, &s), path)
		all[filepath.Base(path)] = s
	}
	return all
}

func TestOtherToolsLettersAreRead(t *testing.T) {
	for name, s := range samples(t) {
		t.Run(name, func(t *testing.T) {
			letter := deadletter.Raw{Message: s.Message.Message, Move: s.Move, Identity: "m-17", At: tenOClock}.Letter()
			assert.Equal(t, s.Message.Message, letter.Message)
			assert.Equal(t, deadletter.NewID("m-17"), letter.ID)
			assert.Equal(t, []deadletter.Failure{{Attempt: letter.Attempts, At: letter.FailedAt, Error: letter.Error}}, letter.History)

			var got map[string]json.RawMessage
			require.NoError(t, json.Unmarshal(letter.Encode(deadletter.MaxRecordSize), &got))
			for _, common := range []string{"v", "id", "redrives", "history"} {
				delete(got, common)
			}
			// A sample gives the times only where the tool does.
			if s.Want["failed_at"] == nil {
				assert.Equal(t, tenOClock, letter.FailedAt)
				delete(got, "failed_at")
			}
			if s.Want["first_failed_at"] == nil {
				assert.Equal(t, letter.FailedAt, letter.FirstFailedAt)
				delete(got, "first_failed_at")
			}
			want, err := json.Marshal(s.Want)
			require.NoError(t, err)
			have, err := json.Marshal(got)
			require.NoError(t, err)
			assert.JSONEq(t, string(want), string(have))
		})
	}
}

func TestARedriveDropsTheToolsHeadersAndNoOthers(t *testing.T) {
	all := samples(t)
	for name, s := range all {
		t.Run(name, func(t *testing.T) {
			letter := deadletter.Raw{Message: s.Message.Message, Move: s.Move}.Letter()
			want := deadletter.Message{Payload: letter.Payload}
			if s.Sent != nil {
				want = s.Sent.Message
			}
			got := letter.Format.Stripped(letter.Message)
			assert.Equal(t, string(want.Payload), string(got.Payload))
			assert.Equal(t, want.Headers, append([]deadletter.Header(nil), got.Headers...))
		})
	}
	assert.Equal(t, samples(t), all, "the letters that stay are unchanged")
}

func TestACompleteRecordIsTakenAsItIs(t *testing.T) {
	raw := deadletter.Raw{Message: headers("reason_poisoned", "long ago"), Record: []byte(golden(t, "dead.json")), Identity: "m"}
	assert.Equal(t, fullRecord(), raw.Letter().Record)
}

func TestADamagedRecordIsKeptAndNamed(t *testing.T) {
	letter := deadletter.Raw{Record: []byte(`{"v":1,"attem`)}.Letter()
	assert.Equal(t, deadletter.FormatDamaged, letter.Format)
	assert.Equal(t, `{"v":1,"attem`, letter.Displaced)
	assert.Contains(t, letter.Error, "damaged failure record")
}

func TestARetryThatTheBrokerMovedKeepsItsRecord(t *testing.T) {
	letter := deadletter.Raw{Record: []byte(golden(t, "waiting.json")), Move: &deadletter.Move{Queue: "orders-billing"}}.Letter()
	want := waitingRecord()
	want.Reason, want.Format, want.ReturnTo, want.RetryAt = deadletter.ReasonBroker, deadletter.FormatBroker, "orders-billing", letter.RetryAt
	assert.Equal(t, want, letter.Record)
	assert.Zero(t, letter.RetryAt)
}

func TestAHugeStackIsCutInTheRecordAndWholeInTheHeader(t *testing.T) {
	stack := "java.lang.StackOverflowError\n" + strings.Repeat("\tat shop.Billing.charge(Billing.java:17)\n", 1024)
	letter := deadletter.Raw{Message: headers("x-exception-stacktrace", stack)}.Letter()
	assert.Equal(t, "java.lang.StackOverflowError", letter.Error)
	assert.True(t, strings.HasSuffix(letter.Stack, cutSuffix))
	assert.True(t, letter.Truncated)
	assert.Equal(t, stack, letter.Header("x-exception-stacktrace"))
}
