package scan

import (
	"context"
	"errors"
	"io"

	"github.com/mulligan/mulligan/internal/awsname"
)

// snapshot fixes the letters of a removing scan by their ids, in a reading of its
// own before any is sent or deleted. Nothing else can: the counts lag, and a letter
// that SQS moves to a standard queue later has the time of its first sending.
//
// A scan that only reads has a nil snapshot.
type snapshot struct {
	// reader is nil once the snapshot is over.
	reader *cursor
	// ids is nil if there are more letters than one reading can reach in
	// SnapshotTime. The scan then goes by their times.
	ids idSet
	// shortfall says why the reading missed letters.
	shortfall string
	// size is the best figure for the number of letters so far.
	size int
}

func newSnapshot(reader *cursor) *snapshot {
	return &snapshot{reader: reader, ids: idSet{}, size: reader.size}
}

func (s *snapshot) hasIDs() bool { return s != nil && s.ids != nil }

// begin gives up on a queue that is too long to read in SnapshotTime: an archiving
// scan would end before it had removed much. A reading that only waits for the
// counts is left to finish.
func (s *snapshot) begin(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, s.reader.limits.SnapshotTime)
	defer cancel()
	err := s.read(brief)
	switch {
	case err == nil:
		return s.close(ctx)
	case brief.Err() == nil || ctx.Err() != nil:
		return err
	case s.reader.quiet.rounds == 0:
		s.ids = nil
		return s.close(ctx)
	default:
		return nil
	}
}

func (s *snapshot) finish(ctx context.Context) error {
	if s == nil || s.reader == nil {
		return nil
	}
	if err := s.read(ctx); err != nil {
		return err
	}
	// An interrupt must not leave the letters hidden.
	return s.close(context.WithoutCancel(ctx))
}

func (s *snapshot) read(ctx context.Context) error {
	for {
		page, err := s.reader.Next(ctx)
		if errors.Is(err, io.EOF) {
			s.conclude()
			return nil
		}
		if err != nil {
			return err
		}
		for _, found := range page {
			s.ids.add(found.Handle)
		}
		s.size = max(s.size, len(s.ids))
	}
}

func (s *snapshot) conclude() {
	r := s.reader
	switch {
	case r.shortfall == "":
		s.size = len(s.ids)
	case awsname.IsFIFO(r.queue.Name) || r.hidden.size() >= r.limits.Hidden:
		s.ids, s.size = nil, max(s.size, r.latest.Depth()-int(r.late.Load()))
	default:
		s.shortfall = r.shortfall
	}
}

// close releases the letters.
func (s *snapshot) close(ctx context.Context) error {
	if s == nil || s.reader == nil {
		return nil
	}
	reader := s.reader
	s.reader = nil
	return reader.Close(ctx)
}
