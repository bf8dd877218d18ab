package kafka

import (
	"maps"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

// A consumer's retry topics are named without its group, so while a deploy changes
// the group, two read them. Each retry belongs to the group that wrote it. The other
// leaves it alone while its owner runs, and takes it over if that stops first.

// recheckOwner is how often a retry that is due is checked against its owner's commits.
const recheckOwner = 2 * time.Second

// otherGroups is what one assignment knows of the groups that have read its retry topics.
type otherGroups struct {
	assignment *assignment
	denied     map[string]bool
	// past has the commits of Mulligan's other groups, and is nil until a retry is to be taken over.
	past map[conn.TopicPartition][]commitlog.Offsets
}

// ownerProgress is what a group has done with its retries.
type ownerProgress struct {
	offsets map[conn.TopicPartition]commitlog.Offsets
	reads   map[string]bool
	// stable is set if reads is known.
	stable bool
}

func (o ownerProgress) hasLeft(d *delivery) bool { return o.stable && !o.reads[d.record.Topic] }

func (o ownerProgress) finished(d *delivery) bool {
	theirs := o.offsets[d.partition.TopicPartition]
	return theirs.Finished(d.record.Offset)
}

// checkOwners settles the other groups' retries as they fall due.
func (a *assignment) checkOwners() {
	s, others := a.stream, &otherGroups{assignment: a, denied: map[string]bool{}}
	for {
		select {
		case <-a.othersDue:
		case <-a.ctx.Done():
			return
		}
		s.mu.Lock()
		due := a.othersRetries
		a.othersRetries = map[string][]*delivery{}
		s.mu.Unlock()

		for name, retries := range due {
			owner, err := others.progressOf(name)
			if err == nil && slices.ContainsFunc(retries, func(d *delivery) bool { return owner.hasLeft(d) && !owner.finished(d) }) {
				err = others.readPast()
			}
			if err != nil && a.ctx.Err() == nil {
				s.broker.logger.Warn("cannot tell which of another group's retries are left; trying again", "consumer", s.route.Consumer, "error", err)
			}
			if err != nil {
				owner.stable = false
			}
			others.finishOrRequeue(retries, owner)
		}
	}
}

// progressOf looks at the members first, so that the commits of a group with none are its last.
func (o *otherGroups) progressOf(name string) (owner ownerProgress, err error) {
	if o.denied[name] {
		return ownerProgress{stable: true}, nil
	}
	a, s := o.assignment, o.assignment.stream
	coordinator := group.CoordinatorOf(s.broker.cluster, name)
	owner.reads, owner.stable, err = coordinator.TopicsInUse(a.ctx)
	if conn.IsDenied(err) {
		o.denied[name] = true
		s.broker.logger.Warn("running retries that may be another group's; if you have changed the consumer's queue, some may run twice",
			"consumer", s.route.Consumer, "error", err)
		return ownerProgress{stable: true}, nil
	}
	if err != nil {
		return ownerProgress{}, err
	}
	commits, err := coordinator.FetchCommits(a.ctx, o.retryClaims())
	owner.offsets = map[conn.TopicPartition]commitlog.Offsets{}
	for at, c := range commits {
		owner.offsets[at], _ = commitlog.Restore(c)
	}
	return owner, err
}

func (o *otherGroups) retryClaims() map[string][]int32 {
	claims := maps.Clone(o.assignment.generation.Claims)
	delete(claims, o.assignment.stream.route.Topic)
	return claims
}

// readPast finds the groups that may have finished a retry which is not theirs by its
// header: one that took it over, or wrote it before there were such headers. A commit
// of another client proves nothing, since that may only copy the topic.
func (o *otherGroups) readPast() error {
	if o.past != nil {
		return nil
	}
	a, s := o.assignment, o.assignment.stream
	others, err := group.CommitsOfOthers(a.ctx, s.broker.cluster, s.route.Queue, o.retryClaims())
	if err != nil {
		return err
	}
	past := map[conn.TopicPartition][]commitlog.Offsets{}
	for _, commits := range others {
		for at, c := range commits {
			if theirs, _, ours := commitlog.ParseMetadata(c); ours {
				past[at] = append(past[at], theirs)
			}
		}
	}
	o.past = past
	return nil
}

func (o *otherGroups) finishOrRequeue(retries []*delivery, owner ownerProgress) {
	a, s := o.assignment, o.assignment.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, d := range retries {
		byAnother := slices.ContainsFunc(o.past[d.partition.TopicPartition], func(theirs commitlog.Offsets) bool { return theirs.Finished(d.record.Offset) })
		switch {
		case owner.finished(d) || byAnother:
			d.partition.waitingBytes -= wire.SizeOf(d.record)
			d.finish()
		case owner.hasLeft(d):
			d.owner = ""
			a.waiting.Add(now, d)
		default:
			a.waiting.Add(now.Add(recheckOwner), d)
		}
	}
	s.wake()
}
