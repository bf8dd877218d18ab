package upgrade

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTodaysCodeCarriesOnWithTheReleasedQueues(t *testing.T) {
	t.Parallel()
	requireBuilds(t)
	for broker := range brokerURLs {
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, broker, newTopic(), "")
			export := filepath.Join(t.TempDir(), "letters.jsonl")

			// The release leaves dead letters, Kafka's removals, an export and, last of all, a waiting retry.
			old := s.startService(released)
			old.publish("declined-a", "declined-purged", "declined-back", "once-redriven", "declined-c", "declined-d")
			old.reach(6, "dead")
			s.change(released, "purge", 1, "--contains", "declined-purged")
			s.change(released, "redrive", 2, "--key", "key-once-redriven", "--key", "key-declined-back")
			old.reach(7, "dead")
			left := s.list(released)
			require.Equal(t, []string{"declined-a", "declined-back", "declined-c", "declined-d"}, left.payloads())
			groups := s.groups(released)
			s.run(released, "export", "billing", export)
			old.publish("flaky-waiting")
			old.reach(2, "retry")
			old.stopHavingHandled("once-redriven")
			retries := old.events("retry")
			waiting := retries[len(retries)-1]

			// Today's service takes the retry, with its count and at its time.
			current := s.startService(today, "--fixed")
			current.reach(1, "handled")
			retried := current.events("handled")[0]
			assert.Equal(t, waiting.Payload, retried.Payload)
			assert.Equal(t, waiting.Attempt+1, retried.Attempt)
			assert.False(t, retried.At.Before(waiting.At), "handled at %v, but due at %v", retried.At, waiting.At)

			// Today's command sees the same letters, and none that was resolved.
			require.Equal(t, left, s.list(today))
			assert.Equal(t, groups, s.groups(today))
			assert.Equal(t, new(len(left)), s.stats(today).DeadLetters)
			s.change(today, "redrive", 1, "--contains", "declined-back", "--canary", "1", "--canary-timeout", patience.String())
			s.change(today, "purge", 1, "--contains", "declined-c")
			current.publish("hopeless-new")
			current.reach(1, "dead")

			// The released command still works on that queue, as after a rollback.
			now := s.list(today)
			require.Equal(t, []string{"declined-a", "declined-d", "hopeless-new"}, now.payloads())
			require.Equal(t, now, withoutCopyHeader(s.list(released)))
			s.change(released, "redrive", 1, "--contains", "hopeless-new")
			current.reach(2, "dead")
			require.Equal(t, now.payloads(), s.list(today).payloads())
			s.change(released, "purge", 1, "--contains", "hopeless-new")
			s.change(today, "redrive", 2, "--all")
			current.stopHavingHandled("flaky-waiting", "declined-back", "declined-a", "declined-d")
			require.Empty(t, s.list(released))

			// The export comes back whole.
			saved, err := os.ReadFile(export)
			require.NoError(t, err)
			require.Equal(t, left, s.decodeLetters(string(saved)))
			s.run(today, "import", "billing", export)
			assert.Equal(t, left, s.list(today))
		})
	}
}

// withoutCopyHeader takes off the header with which today's RabbitMQ driver puts
// a letter back. The release shows it as it shows any header.
func withoutCopyHeader(all letters) letters {
	for _, letter := range all {
		letter["headers"] = slices.DeleteFunc(letter["headers"].([]any), func(header any) bool {
			return header.(map[string]any)["name"] == "mulligan-copy"
		})
	}
	return all
}

// group has what a script may have kept of a group.
type group struct {
	ID, Pattern string
	Count       int
}

func (s site) groups(v version) []group {
	s.Helper()
	return decodeLines[group](s.T, s.run(v, "groups", "billing", "--json"))
}
