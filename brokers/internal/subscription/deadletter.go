package subscription

// deadLetter settles a job that gets no more attempts.
func (s *Subscription) deadLetter(j *job) {
	s.leaveWorker(j, s.keepsKey(j))
	s.newWrite(j, toDeadLetter).start(s.finishDeadLetter)
}

func (s *Subscription) finishDeadLetter(j *job, result writeResult) {
	if result == givenUp {
		s.release(j)
		return
	}
	s.logDeadLetter(j)
	if j.crashCase != nil {
		j.crashCase.Clear(func() { s.announceDeadLetter(j) })
	} else {
		s.announceDeadLetter(j)
	}
	s.schedule.finish(j)
}
