package kafka_test

import (
	"testing"

	"github.com/mulligan/mulligan/brokers/brokertest"
)

func TestConformance(t *testing.T) {
	brokertest.Run(t, brokertest.Target{
		Setup:       func(t *testing.T) brokertest.Fixture { return newCluster(t).fixture() },
		MaxPayload:  1048588 - 200,
		Partitioned: true,
	})
	// After Run, so that Watermill's suite runs alone. The checks, which mostly wait,
	// then run beside the package's other tests.
	t.Parallel()
}
