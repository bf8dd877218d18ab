package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRecordsBorrowWhileTheyFinishAndOnlyUpToALimitBehindOneThatDoesNot(t *testing.T) {
	var l loans
	p := &partition{}
	read := func(finish bool) (borrows bool) {
		offset := p.offsets.next
		borrows = l.lend(p, offset, 1<<20, true)
		p.offsets.begin(offset, 0)
		if finish {
			p.offsets.finish(offset)
		}
		return borrows
	}
	for range 500 {
		assert.True(t, read(true))
	}

	stuck, megabytes := p.offsets.next, 0
	read(false)
	for range 500 {
		if read(true) {
			megabytes++
		}
	}
	assert.Less(t, megabytes, 40)

	p.offsets.finish(stuck)
	assert.True(t, read(true))
}

func TestRecordsThatAreNotYetBegunCountAsBorrowers(t *testing.T) {
	var l loans
	p := &partition{}
	for offset := range int64(mostLoans) {
		assert.True(t, l.lend(p, offset, loanBytes, true))
	}
	assert.False(t, l.lend(p, mostLoans, 1, true))
}
