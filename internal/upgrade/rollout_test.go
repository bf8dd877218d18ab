package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const withProfile = `    rules: [{error: "429", retry: gateway}]
profiles:
  gateway: {delays: [1ms, 6s], max_attempts: 100}
`

func TestTheReleaseCarriesOnWithWhatTodaysPoliciesWrite(t *testing.T) {
	t.Parallel()
	requireBuilds(t)
	for broker := range brokerURLs {
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, broker, newTopic(), "")

			expiring := s.with("    expires_after: 3s\n    rules: [{error: \"429\", retry: slow}]\nprofiles: {slow: {delays: [3d]}}\n").startService(today)
			expiring.publish("throttled-expired")
			expiring.reach(1, "dead")
			expiring.finish()
			letter := s.list(released)["throttled-expired"]
			assert.Equal(t, "expired", letter["reason"])
			assert.Equal(t, s.list(today)["throttled-expired"]["error"], letter["error"])

			current := s.with(withProfile).startService(today)
			current.publish("throttled-waiting")
			current.reach(2, "retry")
			current.finish()
			retries := current.events("retry")
			waiting := retries[len(retries)-1]

			old := s.startService(released, "--fixed")
			old.reach(1, "handled")
			retried := old.events("handled")[0]
			assert.Equal(t, waiting.Attempt+1, retried.Attempt)
			assert.False(t, retried.At.Before(waiting.At), "handled at %v, but due at %v", retried.At, waiting.At)
			s.change(released, "redrive", 1, "--all")
			old.stopHavingHandled("throttled-waiting", "throttled-expired")
			require.Empty(t, s.list(today))
		})
	}
}

func TestControlNotesNeedNothingNewOfTheRelease(t *testing.T) {
	t.Parallel()
	requireBuilds(t)
	for broker := range brokerURLs {
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, broker, newTopic(), "")
			if broker == "rabbitmq" {
				s.run(today, "provision") // the one new resource
			}
			s.run(today, "pause", "billing")

			// The release takes no notice of a note, and no note for a letter or a removal.
			old := s.startService(released)
			old.publish("declined-a", "declined-b")
			old.reach(2, "dead")
			s.change(released, "purge", 1, "--contains", "declined-a")
			require.Equal(t, []string{"declined-b"}, s.list(released).payloads())
			old.stopHavingHandled()
			assert.Contains(t, s.run(today, "stats", "billing"), "billing is paused")

			s.run(today, "resume", "billing")
			current := s.startService(today, "--fixed")
			s.run(today, "recover", "billing", "--all", "--yes", "--canary-timeout", patience.String())
			current.stopHavingHandled("declined-b")
			require.Empty(t, s.list(released))
		})
	}
}
