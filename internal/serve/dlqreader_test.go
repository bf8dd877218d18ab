package serve

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
)

func TestReaderOfDeadLettersIsKnownByTheQueuesURL(t *testing.T) {
	cfg := brokers.Config{Consumers: map[string]brokers.ConsumerConfig{
		"billing": {Topic: "orders"},
		"triage":  {Topic: "https://sqs.eu-west-1.amazonaws.com/111122223333/letters"},
	}}
	assert.Equal(t, "triage", readerOf(cfg, "billing", "arn:aws:sqs:eu-west-1:111122223333:letters"))
	assert.Empty(t, readerOf(cfg, "billing", "arn:aws:sqs:eu-west-1:111122223333:other"))
}
