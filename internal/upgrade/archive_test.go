package upgrade

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers"
)

var archiveURLs = map[string]func(testing.TB) string{
	"sqlite":   func(t testing.TB) string { return "sqlite://" + filepath.Join(t.TempDir(), "archive.db") },
	"postgres": testbrokers.Postgres,
}

// The released archive knows a consumer by its name alone, so it mixes the
// letters of all these services, whose consumers are all called billing.
func TestEachServiceKeepsItsOwnLettersOfAReleasedArchive(t *testing.T) {
	t.Parallel()
	requireBuilds(t)
	type place struct{ broker, topic string }
	for name, places := range map[string][]place{
		"one service":                  {{"sqs", "orders"}},
		"two topics":                   {{"rabbitmq", "orders"}, {"rabbitmq", "refunds"}},
		"one topic on several brokers": {{"kafka", "orders"}, {"rabbitmq", "orders"}, {"sqs", "orders"}},
	} {
		for database, archiveURL := range archiveURLs {
			t.Run(name+"/"+database, func(t *testing.T) {
				t.Parallel()
				url, prefix := archiveURL(t), newTopic()
				var owners []*owner
				for _, p := range places {
					owners = append(owners, &owner{site: newSite(t, p.broker, prefix+"-"+p.topic, url), name: p.broker + "-" + p.topic})
				}
				for i, o := range owners {
					o.fillArchive(i * unresolvedEach)
				}

				// One service's serve migrates the archive for all.
				owners[0].archiveWith(today, unresolvedEach+1)
				for _, o := range owners {
					o.findEverything()
				}
				for _, o := range owners {
					o.redriveEverything()
				}
			})
		}
	}
}

// unresolvedEach is how many unresolved letters each service leaves in the archive.
const unresolvedEach = 2

// owner is a service that uses the archive, with what the released version said of its letters.
type owner struct {
	site
	// name ends each of its payloads.
	name       string
	unresolved letters
	// resolved are by their ids.
	resolved map[string]resolved
}

type resolved struct {
	letter letters
	note   string
}

func (o *owner) payload(kind string) string { return kind + "-" + o.name }

// fillArchive has the released version archive letters and resolve two, one
// from the archive and one straight from the queue. One more stays in the queue.
func (o *owner) fillArchive(ofOthers int) {
	service := o.startService(released)
	service.publish(o.payload("declined-a"), o.payload("once-redriven"), o.payload("declined-b"))
	service.reach(3, "dead")
	o.archiveWith(released, ofOthers+3)
	service.publish(o.payload("declined-purged"), o.payload("declined-queued"))
	service.reach(5, "dead")

	o.unresolved = o.list(released)
	maps.DeleteFunc(o.unresolved, func(payload string, _ map[string]any) bool { return !strings.HasSuffix(payload, o.name) })
	o.resolved = map[string]resolved{}
	for verb, payload := range map[string]string{"redrive": o.payload("once-redriven"), "purge": o.payload("declined-purged")} {
		id := fmt.Sprint(o.unresolved[payload]["id"])
		o.change(released, verb, 1, "--id", id)
		o.resolved[id] = o.showResolved(released, id)
		delete(o.unresolved, payload)
	}
	require.Len(o, o.unresolved, unresolvedEach+1)
	service.stopHavingHandled(o.payload("once-redriven"))
}

// note matches what was done, by whom and when.
var note = regexp.MustCompile(`(redriven|purged) by \S+ at \S+`)

func (o *owner) showResolved(v version, id string) resolved {
	o.Helper()
	show := o.start(v, "show", "billing", id, "--json")
	show.finish()
	require.Regexp(o, note, show.stderr.String())
	return resolved{o.decodeLetters(show.stdout.String()), note.FindString(show.stderr.String())}
}

func (o *owner) findEverything() {
	assert.Equal(o, o.unresolved, o.list(today), o.name)
	assert.Equal(o, new(len(o.unresolved)), o.stats(today).DeadLetters, o.name)
	grouped := 0
	for _, g := range o.groups(today) {
		grouped += g.Count
	}
	assert.Equal(o, len(o.unresolved), grouped, o.name)
	for id, want := range o.resolved {
		assert.Equal(o, want, o.showResolved(today, id), o.name)
	}
}

func (o *owner) redriveEverything() {
	service := o.startService(today, "--fixed")
	o.archiveWith(today, len(o.unresolved))
	o.change(today, "redrive", len(o.unresolved), "--all")
	service.stopHavingHandled(o.unresolved.payloads()...)
	assert.Equal(o, stats{DeadLetters: new(0), Archived: new(0)}, o.stats(today), o.name)
}
