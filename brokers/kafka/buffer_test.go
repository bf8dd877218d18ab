package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRecordsBorrowWhileTheyFinishAndOnlyUpToALimitBehindOneThatDoesNot(t *testing.T) {
	var l borrowLimiter
	p := &partition{}
	read := func(finish bool) (borrows bool) {
		offset := p.offsets.Next
		borrows = l.allow(p, offset, 1<<20, true)
		p.offsets.Begin(offset, 0)
		if finish {
			p.offsets.Finish(offset)
		}
		return borrows
	}
	for range 500 {
		assert.True(t, read(true))
	}

	stuck, megabytes := p.offsets.Next, 0
	read(false)
	for range 500 {
		if read(true) {
			megabytes++
		}
	}
	assert.Less(t, megabytes, 40)

	p.offsets.Finish(stuck)
	assert.True(t, read(true))
}

func TestRecordsThatAreNotYetBegunCountAsBorrowers(t *testing.T) {
	var l borrowLimiter
	p := &partition{}
	for offset := range int64(mostRuns) {
		assert.True(t, l.allow(p, offset, runBytes, true))
	}
	assert.False(t, l.allow(p, mostRuns, 1, true))
}
