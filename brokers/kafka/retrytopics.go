package kafka

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
)

// A consumer has the retry topics that its policy reaches, and reads any others that exist.
// It writes only to those that it reads. A longer wait is made in hops through them.

// newTopicsEvery is how often a member looks for the retry topics that it lacks, and at most tries to create one.
const newTopicsEvery = time.Minute

// retryTopic returns the topic for a wait, or for its first hop.
func (a *assignment) retryTopic(due time.Time) string {
	// A due time is rounded up to a millisecond, which must not tip a delay into the next tier.
	wanted := topology.TierFor(time.Until(due) - time.Millisecond)
	chosen, tier := a.stream.route.RedriveQueue, topology.ShortestTier
	for topic, other := range a.stream.tiers {
		usable := other <= topology.BaseTier || a.generation.Optional[topic] == topology.WriteAccess
		if usable && other > tier && other <= wanted {
			chosen, tier = topic, other
		}
	}
	if tier < wanted {
		select {
		case a.lackedTier <- wanted:
		default:
		}
	}
	return chosen
}

// watchRetryTopics ends the assignment when a retry topic has come within reach, so that the next one uses it.
func (a *assignment) watchRetryTopics() {
	s := a.stream
	for lacked := a.lackedTier; ; {
		var asked time.Duration
		select {
		case asked = <-lacked:
			lacked = nil
		case <-time.After(conn.OnBeat(newTopicsEvery)):
			lacked = a.lackedTier
		case <-a.ctx.Done():
			return
		}
		var refusal error
		if asked > 0 && s.broker.provision {
			refusal = a.createRetryTopics(asked)
		}
		found, _ := topology.FindOptional(a.ctx, s.broker.cluster, s.route) // the next look makes up for a failure
		for topic, access := range found {
			if access > a.generation.Optional[topic] {
				s.broker.logger.Info("rebalancing, to use a longer retry topic", "consumer", s.route.Consumer, "topic", topic)
				a.cancel(errRejoin)
			}
		}
		if asked > 0 && a.ctx.Err() == nil {
			s.warnOfHops(asked, refusal)
		}
	}
}

func (a *assignment) createRetryTopics(upTo time.Duration) error {
	ctx, cancel := context.WithTimeout(a.ctx, conn.FailoverTimeout)
	defer cancel()
	return a.stream.broker.provisioner.ProvisionUpTo(ctx, a.stream.route, upTo)
}

func (s *stream) warnOfHops(lacked time.Duration, refusal error) {
	s.warnedOfHops.Do(func() {
		log := s.broker.logger.With("consumer", s.route.Consumer, "lacks", s.route.RetryQueue(lacked))
		if refusal != nil {
			log = log.With("error", refusal)
		}
		log.Warn("a long wait is made by copying the retry again and again; " +
			"to spare that, give a profile so long a delay, run mulligan provision, and let the consumer read and write the topic")
	})
}
