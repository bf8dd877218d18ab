package sqs

import (
	"context"
	"errors"
	"io"
)

// census fixes the letters of a removing pass by their ids, in a reading of its
// own before any is sent or deleted. Nothing else can: the counts lag, and a letter
// that SQS moves to a standard queue later has the time of its first sending.
//
// A pass that only reads has a nil census.
type census struct {
	// reader is nil once the census is over.
	reader *cursor
	// members is nil if there are more letters than one reading can reach in
	// censusTime. The pass then goes by their times.
	members idSet
	// shortfall says why the reading missed letters.
	shortfall string
	// size is the best figure for the number of letters so far.
	size int
}

func newCensus(reader *cursor) *census {
	return &census{reader: reader, members: idSet{}, size: reader.size}
}

func (c *census) isBinding() bool { return c != nil && c.members != nil }

// begin gives up on a queue that is too long to read in censusTime: an archiving
// pass would end before it had removed much. A reading that only waits for the
// counts is left to finish.
func (c *census) begin(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, c.reader.limits.censusTime)
	defer cancel()
	err := c.read(brief)
	switch {
	case err == nil:
		return c.close(ctx)
	case brief.Err() == nil || ctx.Err() != nil:
		return err
	case c.reader.quiet.rounds == 0:
		c.members = nil
		return c.close(ctx)
	default:
		return nil
	}
}

func (c *census) finish(ctx context.Context) error {
	if c == nil || c.reader == nil {
		return nil
	}
	if err := c.read(ctx); err != nil {
		return err
	}
	// An interrupt must not leave the letters hidden.
	return c.close(context.WithoutCancel(ctx))
}

func (c *census) read(ctx context.Context) error {
	for {
		page, err := c.reader.Next(ctx)
		if errors.Is(err, io.EOF) {
			c.conclude()
			return nil
		}
		if err != nil {
			return err
		}
		for _, found := range page {
			c.members.add(found.Handle)
		}
		c.size = max(c.size, len(c.members))
	}
}

func (c *census) conclude() {
	r := c.reader
	switch {
	case r.shortfall == "":
		c.size = len(c.members)
	case isFIFO(r.queue.name) || r.hoard.size() >= r.limits.hidden:
		c.members, c.size = nil, max(c.size, r.latest.depth()-int(r.late.Load()))
	default:
		c.shortfall = r.shortfall
	}
}

// close gives the letters back.
func (c *census) close(ctx context.Context) error {
	if c == nil || c.reader == nil {
		return nil
	}
	reader := c.reader
	c.reader = nil
	return reader.Close(ctx)
}
