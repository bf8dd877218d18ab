package rabbitmq

import "time"

// WithPatience sets how long a prefetched delivery may wait to be received.
func WithPatience(patience time.Duration) Option {
	return func(o *options) { o.patience = patience }
}

// WithScanLimit sets the most messages that a cursor holds.
func WithScanLimit(limit int) Option {
	return func(o *options) { o.scanLimit = limit }
}

// WithHoldLimit sets how long a redrive may hold a letter.
func WithHoldLimit(limit time.Duration) Option {
	return func(o *options) { o.holdLimit = limit }
}
