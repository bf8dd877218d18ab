// Package storetest holds a [deadletter.Store] to its promises, whether it is
// a broker's queue or a table. It knows nothing of consumers: the checks of a
// redrive are in package brokertest.
package storetest

import (
	"testing"

	"github.com/mulligan/mulligan/deadletter"
)

// Target is one kind of store.
type Target struct {
	// Open returns an empty store of the test's own. The tests run in parallel.
	Open func(t *testing.T) deadletter.Store
	// Unordered means that a scan need not keep the order of adding.
	Unordered bool
	// HeadsOnly means that a scan reaches only the oldest letter of each key.
	HeadsOnly bool
}

// Run holds target to the promises, each in a parallel subtest.
func Run(t *testing.T, target Target) {
	for name, check := range map[string]func(*fixture){
		"emptyStoreHasNothingToShow":        emptyStoreHasNothingToShow,
		"scanningLosesAndAltersNothing":     scanningLosesAndAltersNothing,
		"scanRemovesOnlyWhatItIsTold":       scanRemovesOnlyWhatItIsTold,
		"scanEndsAndCountsArrivals":         scanEndsAndCountsArrivals,
		"groupsFindTheCauses":               groupsFindTheCauses,
		"purgeTakesOnlyWhatWasShown":        purgeTakesOnlyWhatWasShown,
		"purgeOfAllReachesBehindEveryHead":  purgeOfAllReachesBehindEveryHead,
		"exportThenImportIsIdentical":       exportThenImportIsIdentical,
		"letterThatWasPurgedCanBeAddedBack": letterThatWasPurgedCanBeAddedBack,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(&fixture{T: t, Target: target, store: target.Open(t)})
		})
	}
}

// fixture is one test with its store. It stands in for the test's *testing.T.
type fixture struct {
	*testing.T
	Target
	store deadletter.Store
}

func (t *fixture) add(letters ...deadletter.Letter) {
	t.Helper()
	Add(t.T, t.store, letters...)
}

// requireLetters requires that the store has exactly these letters.
func (t *fixture) requireLetters(want ...deadletter.Letter) {
	t.Helper()
	Same(t.T, want, List(t.T, t.store), t.Unordered)
}
