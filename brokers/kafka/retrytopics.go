package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/internal/wait"
)

// A consumer has the retry topics that its policy reaches, and reads any others that exist.
// It writes only to those that it reads. A longer wait is made in hops through them.

// newTopicsEvery is how often a member looks for the retry topics that it lacks, and at most tries to create one.
const newTopicsEvery = time.Minute

// retryTopic returns the topic for a wait, or for its first hop.
func (a *assignment) retryTopic(delay time.Duration) string {
	wanted := topology.TierFor(delay)
	chosen, tier := a.stream.route.RedriveQueue, topology.ShortestTier
	for _, topic := range a.generation.Subscribed {
		if other := a.stream.tiers[topic]; other > tier && other <= wanted {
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

// watchRetryTopics ends the assignment when a retry topic has appeared, so that the next one reads it.
func (a *assignment) watchRetryTopics() {
	s := a.stream
	_, optional := topology.ConsumedTopics(s.route)
	lacking := slices.DeleteFunc(optional, func(topic string) bool { return slices.Contains(a.generation.Subscribed, topic) })
	for len(lacking) > 0 {
		var asked time.Duration
		select {
		case asked = <-a.lackedTier:
		case <-time.After(newTopicsEvery):
		case <-a.ctx.Done():
			return
		}
		var refusal error
		if asked > 0 && s.broker.provision {
			refusal = a.createRetryTopics(asked)
		}
		found, _ := s.broker.cluster.Present(a.ctx, lacking...) // the next look makes up for a failure
		if len(found) > 0 {
			a.cancel(errRejoin)
			return
		}
		if asked > 0 && a.ctx.Err() == nil {
			s.warnOfHops(asked, refusal)
			wait.Sleep(a.ctx, newTopicsEvery)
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
		log := s.broker.logger.With("consumer", s.route.Consumer, "missing", s.route.RetryQueue(lacked))
		if refusal != nil {
			log = log.With("error", refusal)
		}
		log.Warn("a long wait is made by copying the retry again and again; to spare that, give a profile so long a delay, and run mulligan provision")
	})
}
