package topology

import (
	"encoding/json"
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A queue is known to drop nothing only while these are the arguments that it was made with.
func TestArgumentsAreThoseOfTheGoldenFile(t *testing.T) {
	golden, err := os.ReadFile("../../testdata/arguments-v1.json")
	require.NoError(t, err)
	actual, err := json.Marshal(map[string]amqp.Table{
		"dlq":        deadLetterSpecs("q", 4)[1].Args,
		"dlq on 3.x": deadLetterSpecs("q", 3)[1].Args,
		"receipts":   receiptSpecs("q")[1].Args,
		"suspects":   SuspectSpec("q", 4).Args,
	})
	require.NoError(t, err)
	assert.JSONEq(t, string(golden), string(actual))
}
