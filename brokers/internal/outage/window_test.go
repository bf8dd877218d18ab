package outage

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// play enters a result each second after start: + is a success, x the first failure
// of a message, and o that of one which had failed before a success.
func play(start time.Time, results string) *window {
	w := new(window)
	for i, result := range results {
		if result == '+' {
			w.addSuccess(start.Add(time.Duration(i+1) * time.Second))
		} else {
			w.addFailure(fmt.Sprint(i), result == 'x')
		}
	}
	return w
}

func TestFifteenFirstFailuresAmongTwoSuccessesCallForAPause(t *testing.T) {
	for results, want := range map[string]bool{
		"xxxxxxxxxxxxxx":                      false,
		"xxxxxxxxxxxxxxx":                     true,
		"xxxxx+xxxxx+xxxxx":                   true,
		"x+xxxx+xxxxx+xxxxx":                  false,
		"+ooooooooooooooooooooxxxxxxxxxxxxxx": false,
		"+oooooooooooooooooooxxxxxxxxxxxxxxx": true,
	} {
		assert.Equal(t, want, play(time.Now(), results).callsForPause(), results)
	}
}

func TestOthersSucceedAfterThreeSuccessesWithFewFailures(t *testing.T) {
	for results, want := range map[string]bool{
		"++":                      false,
		"+++":                     true,
		"+++xo":                   true,
		"+++xox":                  false,
		"xxxxxxxxxxxxxxxxxxxx+++": true,
		"+oooooooo+ooooooooo+":    true,
		"+ooooooooo+ooooooooo+":   false,
	} {
		start := time.Now()
		assert.Equal(t, want, play(start, results).othersSucceedSince(start), results)
	}
}

func TestASuccessCountsFromWhenItBegan(t *testing.T) {
	start := time.Now()
	w := play(start, "++")
	w.addSuccess(start.Add(-time.Minute))
	assert.False(t, w.othersSucceedSince(start))
	assert.Equal(t, start.Add(2*time.Second), w.lastSuccess)
}

func TestSlowSuccessesFromBeforeAnOutageDoNotHideIt(t *testing.T) {
	start := time.Now()
	w := play(start, "+++xxxxxxxxxxxxxxxxxxxx")
	for range 3 {
		w.addSuccess(start.Add(-time.Minute))
	}
	assert.False(t, w.othersSucceedSince(start))
}

func TestOneMessageIsNoOutageHoweverOftenItFails(t *testing.T) {
	w := new(window)
	for range 100 {
		w.addFailure("poison", true)
	}
	assert.False(t, w.callsForPause())
}
