package scan

import (
	"encoding/json"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
)

// The management API learns of a consumer and of what it holds at different times.
func TestStatisticsFromBeforeAPrefetchGiveNoBacklog(t *testing.T) {
	for shown, want := range map[string]*int{
		`{"consumers":1,"message_bytes_unacknowledged":2000,"messages_unacknowledged":0}`:   nil,
		`{"consumers":1,"message_bytes_unacknowledged":2000,"messages_unacknowledged":200}`: new(200),
		`{"consumers":1,"message_bytes_unacknowledged":0,"messages_unacknowledged":0}`:      new(0),
	} {
		var state management.Queue
		require.NoError(t, json.Unmarshal([]byte(shown), &state))
		assert.Equal(t, want, backlog(&amqp.Queue{Consumers: 1}, &state), shown)
	}
}
