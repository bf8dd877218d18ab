package sqs

import "time"

// WithScanLimit replaces driver.ScanLimit, which takes minutes to reach.
func WithScanLimit(limit int) Option { return func(d *awsDriver) { d.limits.Hidden = limit } }

// WithReadAhead replaces the bytes that a pass keeps for its reader.
func WithReadAhead(bytes int) Option { return func(d *awsDriver) { d.limits.ReadAhead = bytes } }

// WithCountLag replaces the minute after which a count is taken to have caught up.
func WithCountLag(lag time.Duration) Option { return func(d *awsDriver) { d.limits.CountLag = lag } }

// WithCountPatience replaces the time for which a pass waits for a count.
func WithCountPatience(wait time.Duration) Option {
	return func(d *awsDriver) { d.limits.CountWait = wait }
}

// WithCensusTime replaces the time in which a removing pass must have read the queue.
func WithCensusTime(limit time.Duration) Option {
	return func(d *awsDriver) { d.limits.SnapshotTime = limit }
}
