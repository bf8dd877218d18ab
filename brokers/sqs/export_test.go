package sqs

import "time"

// WithScanLimit replaces driver.ScanLimit, which takes minutes to reach.
func WithScanLimit(limit int) Option { return func(d *awsDriver) { d.limits.hidden = limit } }

// WithReadAhead replaces the bytes that a pass keeps for its reader.
func WithReadAhead(bytes int) Option { return func(d *awsDriver) { d.limits.readAhead = bytes } }

// WithCountLag replaces the minute after which a count is taken to have caught up.
func WithCountLag(lag time.Duration) Option { return func(d *awsDriver) { d.limits.countLag = lag } }

// WithCountPatience replaces the time for which a pass waits for a count.
func WithCountPatience(wait time.Duration) Option {
	return func(d *awsDriver) { d.limits.countPatience = wait }
}

// WithCensusTime replaces the time in which a removing pass must have read the queue.
func WithCensusTime(limit time.Duration) Option {
	return func(d *awsDriver) { d.limits.censusTime = limit }
}
