package upgrade

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// service is the program in ./service.
type service struct{ *process }

type event struct {
	Outcome, Payload  string
	Attempt           int
	UUID, Key, Tenant string
	At                time.Time
}

func (s service) publish(payloads ...string) {
	s.Helper()
	for _, payload := range payloads {
		_, err := fmt.Fprintln(s.stdin, payload)
		require.NoError(s, err, "%s", s)
	}
}

func (s service) events(outcome string) []event {
	return slices.DeleteFunc(decodeLines[event](s.T, s.stdout.String()), func(e event) bool { return e.Outcome != outcome })
}

// reach waits until the outcome has come count times since the start.
func (s service) reach(count int, outcome string) {
	s.Helper()
	s.await(fmt.Sprintf("%d times %q", count, outcome), func() bool { return len(s.events(outcome)) >= count })
}

// stopHavingHandled requires that the service has handled these and no others,
// each once and as it was published.
func (s service) stopHavingHandled(payloads ...string) {
	s.Helper()
	s.reach(len(payloads), "handled")
	s.finish()
	var handled []string
	for _, e := range s.events("handled") {
		handled = append(handled, e.Payload)
		assert.Equal(s, []string{"uuid-" + e.Payload, "key-" + e.Payload, "tenant-" + e.Payload}, []string{e.UUID, e.Key, e.Tenant})
	}
	require.ElementsMatch(s, payloads, handled)
}
