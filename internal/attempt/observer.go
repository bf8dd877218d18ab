package attempt

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
)

// Observer is an option of brokers.Open that watches every subscription. It
// lets package telemetry see inside the subscriber without a public API for it.
type Observer interface {
	// Observe is called as a subscription starts.
	Observe(Subject) Observation
}

// Subject is a subscription that is being observed.
type Subject struct {
	// Scheme is that of the broker's URL.
	Scheme                 string
	Topic, Consumer, Queue string
	// DrainFrom names the broker, if it is one that the consumer only drains.
	DrainFrom string
	// Holdups returns an error for each [Holdup] that holds now.
	Holdups func() [Holdups]error
	// Missed counts the messages that the broker was found to have deleted unfinished.
	Missed func() int64
}

// Holdup is something that keeps a subscription's messages waiting.
type Holdup int

// The holdups, and their number.
const (
	Paused Holdup = iota
	Stalled
	BusyKey
	Suspects
	Holdups
)

// Observation hears of one subscription, from many goroutines at once. It must
// not modify or keep what it is given.
type Observation interface {
	// Begin returns the context for an attempt. past is nil for a message with no record.
	Begin(ctx context.Context, msg *message.Message, number int, past *deadletter.Record) context.Context
	// Trace returns what to keep in [deadletter.Record.Trace] of an attempt that has failed.
	Trace(ctx context.Context) string
	// End follows each Begin, with its context. record is nil unless the attempt failed.
	End(ctx context.Context, outcome Outcome, record *deadletter.Record)
	// DeadLettered is called for each confirmed dead letter, with or without an attempt.
	DeadLettered(record *deadletter.Record)
	// Close is called once, after the rest.
	Close()
}

// Outcome is how an attempt ended.
type Outcome string

// The outcomes.
const (
	Handled      Outcome = "handled"
	Retried      Outcome = "retried"
	Deferred     Outcome = "deferred"
	Discarded    Outcome = "discarded"
	DeadLettered Outcome = "dead_lettered"
	Interrupted  Outcome = "interrupted"
)

// Destination is a publisher that knows the scheme of its broker's URL.
type Destination interface {
	Scheme() string
}
