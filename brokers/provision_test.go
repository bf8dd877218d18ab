package brokers_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/internal/fake"
)

func TestThePlanOfADeadLetterReaderBeginsWithTheQueuesOwner(t *testing.T) {
	client, err := brokers.Open(t.Context(), brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "fake://"}},
		Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: "orders"}, "audit": {Topic: "orders-billing-dlq"}},
	}, new(fake.Broker))
	require.NoError(t, err)
	defer client.Close()

	plan, err := client.Plan(t.Context(), "audit")
	require.NoError(t, err)
	var steps []string
	for _, resource := range plan {
		steps = append(steps, resource.Name+" as "+resource.Settings["as"])
	}
	assert.Equal(t, []string{"orders as source", "orders-billing-dlq as dead letters", "orders-billing-dlq-audit-dlq as dead letters"}, steps)

	_, err = client.Examine(t.Context(), "audit")
	assert.EqualError(t, err, "consumer audit: boom")
}
