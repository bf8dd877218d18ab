package sqs

import "time"

// WithScanLimit replaces driver.ScanLimit, which takes minutes to reach.
func WithScanLimit(limit int) Option { return func(d *awsDriver) { d.limits.Hidden = limit } }

// WithReadAhead replaces the bytes that a scan keeps for its reader.
func WithReadAhead(bytes int) Option { return func(d *awsDriver) { d.limits.ReadAhead = bytes } }

// WithCountLag replaces the minute after which a count is taken to have caught up.
func WithCountLag(lag time.Duration) Option { return func(d *awsDriver) { d.limits.CountLag = lag } }

// WithCountWait replaces the time for which a scan waits for a count.
func WithCountWait(wait time.Duration) Option {
	return func(d *awsDriver) { d.limits.CountWait = wait }
}

// WithSnapshotTime replaces the time in which a removing scan must have read the queue.
func WithSnapshotTime(limit time.Duration) Option {
	return func(d *awsDriver) { d.limits.SnapshotTime = limit }
}
