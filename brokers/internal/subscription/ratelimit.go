package subscription

import (
	"time"
)

// awaitRate returns false if j is interrupted before the rate limit allows its call.
func (s *Subscription) awaitRate(j *job) bool {
	if s.rules.Limiter == nil {
		return true
	}
	defer s.schedule.markStarted(j)
	return s.rules.AwaitRate(s.running, j.Lost())
}

// callInterval is the time between two calls at the rate limit, or 0.
func (s *Subscription) callInterval() time.Duration {
	if s.rules.Limiter == nil {
		return 0
	}
	return time.Duration(float64(time.Second) / float64(s.rules.Limiter.Limit()))
}

// awaitRoomInLease is for a rate so low that even the next message may not start within its lease.
func (s *Subscription) awaitRoomInLease() {
	if s.rules.Limiter == nil {
		return
	}
	untilToken := time.Duration((1 - s.rules.Limiter.Tokens()) * float64(s.callInterval()))
	if early := untilToken - s.cfg.Route.Lease; early > 0 {
		s.sleep(early, nil)
	}
}

// reviewRate lets more messages in while the rate and a worker both go unused. Those that
// are here then wait for a busy key or a slow call, and must not keep the others out.
func (s *Subscription) reviewRate(now load) {
	limiter, startable := s.rules.Limiter, s.cfg.Route.MostPrefetched
	if limiter == nil {
		return
	}
	unused := limiter.Tokens() >= float64(limiter.Burst()) && now.active < s.cfg.Route.Concurrency
	if !unused {
		now = load{}
	}
	s.schedule.limitUnstarted(startable + now.unstarted)
	s.prefetch.setMost(startable + now.jobs)
}
