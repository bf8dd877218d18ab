package operatortest

import (
	"errors"
	"slices"
)

// selector is the ledger's own reading of a command's filter.
type selector func(*entry) bool

func everything(*entry) bool { return true }

// claims is what the commands of one round have said.
type claims struct {
	redrives, purges []change
	edits            []edit
	listings         []listing
	counts           []count
}

func (c *claims) add(more claims) {
	c.redrives = append(c.redrives, more.redrives...)
	c.purges = append(c.purges, more.purges...)
	c.edits = append(c.edits, more.edits...)
	c.listings = append(c.listings, more.listings...)
	c.counts = append(c.counts, more.counts...)
}

type change struct {
	command string
	selects selector
	// limit is 0 for none.
	limit          int
	succeeded      bool
	selected, done int
}

type edit struct {
	change
	original, payload string
	sent              bool
	// archived is set if the archive still shows the original.
	archived bool
}

// listing is the letters that a command has shown, with status 0.
type listing struct {
	command  string
	selects  selector
	payloads []string
}

// count is a number of letters that a command has given, with status 0.
type count struct {
	command string
	selects selector
	letters int
	// exact is set if nothing ran beside it. A letter that moves may count twice.
	exact bool
}

// listed is a letter as the command line prints it.
type listed struct{ ID, Payload string }

// audit ends a round. after is the dead letters that are listed once all is quiet.
func (l *ledger) audit(c claims, after []listed) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.auditRedrives(c.redrives)
	for _, e := range c.edits {
		l.auditEdit(e)
	}
	l.auditRemains(c.purges, after)
	for _, change := range slices.Concat(c.redrives, c.purges) {
		l.auditSuccess(change)
	}
	for _, listing := range c.listings {
		l.auditListing(listing)
	}
	for _, count := range c.counts {
		l.auditCount(count)
	}

	for _, letter := range after {
		if e := l.find(letter.Payload); e != nil {
			e.id = letter.ID
		}
	}
	for _, e := range l.entries {
		e.wasDead, e.arrived, e.redeliveries = e.state == dead, false, 0
	}
	return errors.Join(l.faults...)
}

func totalDone(changes []change) (done int) {
	for _, c := range changes {
		done += c.done
	}
	return done
}

func anySelects(changes []change, e *entry) bool {
	return slices.ContainsFunc(changes, func(c change) bool { return c.done > 0 && c.selects(e) })
}

func (l *ledger) auditRedrives(redrives []change) {
	redeliveries := 0
	for _, e := range l.entries {
		redeliveries += e.redeliveries
		if e.redeliveries > 0 && !anySelects(redrives, e) {
			l.fault("not selected: %s was redriven", e.payload)
		}
	}
	if done := totalDone(redrives); done != redeliveries {
		l.fault("misreported: %d letters were said to be redriven, and %d came", done, redeliveries)
	}
}

func (l *ledger) auditEdit(claim edit) {
	original, edited := l.find(claim.original), l.find(claim.payload)
	if edited.state == expected {
		edited.state = unsent
	}
	if claim.sent != (edited.state != unsent) || claim.succeeded && claim.done != 1 {
		l.fault("misreported: the edit is %s after: %s", edited.state, claim.command)
	}
	if claim.done == 0 {
		return
	}
	if original.state != dead {
		l.fault("doubled: %s was edited, and %s too", original.payload, original.state)
	}
	if edited.state != handled && !claim.archived {
		l.fault("lost: %s is gone, and its edit was not handled", original.payload)
	}
	original.state = replaced
}

// auditRemains takes a letter that is no longer listed for purged, if a purge selected it.
func (l *ledger) auditRemains(purges []change, after []listed) {
	times := map[string]int{}
	for _, letter := range after {
		times[letter.Payload]++
		if l.find(letter.Payload) == nil {
			l.fault("misrouted: %s is listed", letter.Payload)
		}
	}
	gone := 0
	for _, e := range l.entries {
		switch n := times[e.payload]; {
		case n > 1:
			l.fault("doubled: %s is listed %d times", e.payload, n)
		case n == 1 && e.state != dead:
			l.fault("doubled: %s is listed, and was %s", e.payload, e.state)
		case n == 0 && e.state == dead && anySelects(purges, e):
			e.state = purged
			gone++
		case n == 0 && e.state == dead:
			l.fault("lost: %s is not listed", e.payload)
		}
	}
	if done := totalDone(purges); done != gone {
		l.fault("misreported: %d letters were said to be purged, and %d of those selected are gone", done, gone)
	}
}

func (l *ledger) auditSuccess(c change) {
	if c.limit > 0 && c.done > c.limit {
		l.fault("not selected: %d letters were done by: %s", c.done, c.command)
	}
	if !c.succeeded {
		return
	}
	if c.done != c.selected {
		l.fault("misreported: %d of %d letters were done, with status 0: %s", c.done, c.selected, c.command)
	}
	if c.limit > 0 && c.done == c.limit {
		return
	}
	for _, e := range l.entries {
		if e.untouched() && c.selects(e) {
			l.fault("misreported: %s was left, with status 0: %s", e.payload, c.command)
		}
	}
}

func (l *ledger) auditListing(claim listing) {
	times := map[string]int{}
	for _, payload := range claim.payloads {
		times[payload]++
		switch e := l.find(payload); {
		case e == nil:
			l.fault("misrouted: %s was shown by: %s", payload, claim.command)
		case !claim.selects(e) || !e.wasDead && !e.arrived:
			l.fault("misreported: %s was shown by: %s", payload, claim.command)
		}
	}
	for _, e := range l.entries {
		if e.untouched() && claim.selects(e) && times[e.payload] != 1 {
			l.fault("misreported: %s was shown %d times, with status 0: %s", e.payload, times[e.payload], claim.command)
		}
	}
}

func (l *ledger) auditCount(claim count) {
	untouched := 0
	for _, e := range l.entries {
		if e.untouched() && claim.selects(e) {
			untouched++
		}
	}
	if claim.letters < untouched || claim.exact && claim.letters > untouched {
		l.fault("misreported: %d letters were counted, and %d were there throughout: %s", claim.letters, untouched, claim.command)
	}
}
