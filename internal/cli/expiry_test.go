package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestServeSaysThatLettersOnSQSMayExpire(t *testing.T) {
	t.Parallel()
	broker := everyBroker["sqs"](t)
	s := newSite(t, broker, "", "")
	s.mulligan(0, "provision")
	s.enqueue(broker, "", 0, 2)
	v := s.serve()
	s.alerts.await(t, "may expire at any time")
	v.reaches("letters_expiring 1", "letter_expiry_seconds 0")

	s.mulligan(0, "purge", "billing", "--all", "--yes")
	assert.NotContains(t, s.alerts.await(t, "may have expired"), "cleared")
}
