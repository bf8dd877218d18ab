package deadletter

import (
	"context"
	"errors"
)

// Courier takes letters back to where they failed. brokers.Client.DeadLetters
// returns one.
type Courier interface {
	// Destination says where a letter would go. It does no I/O.
	Destination(letter *Letter) (Destination, error)
	// Send delivers letters in order, and returns a result for each: nil once the
	// broker has confirmed it.
	Send(ctx context.Context, letters []Letter) []error
	// Receipts starts to listen for the receipts of the consumer that letter
	// would go to. It returns [ErrNoReceipts] if that consumer writes none.
	Receipts(ctx context.Context, letter *Letter) (Receipts, error)
}

// Destination is where a redriven letter goes.
type Destination struct {
	// Name is for people: `consumer billing`, `topic "orders"`.
	Name string
	// Shared is set where consumers that did not fail may see the message again.
	Shared bool
	// Chosen is set where the operator named it, whatever the letter says.
	Chosen bool
}

var (
	// ErrUndeliverable is wrapped by the error for a letter that cannot be sent
	// for a cause of its own, such as its size. A redrive leaves it and goes on.
	ErrUndeliverable = errors.New("cannot be sent")
	// ErrNoReceipts means that the letters go to another tool's consumer.
	ErrNoReceipts = errors.New("the consumer writes no receipts")
)

// Probe is what a redrive asks of the consumer for one message.
type Probe string

const (
	// ProbeCanary gets one attempt, and a receipt whatever comes of it.
	ProbeCanary Probe = "canary"
	// ProbeWatched gets the usual attempts, and a receipt if it is dead-lettered again.
	ProbeWatched Probe = "watched"
	// ProbeReported is like ProbeWatched, with one more receipt if its first attempt fails.
	ProbeReported Probe = "reported"
)

// Receipt is a consumer's word to a redrive about one message. It is stored as
// the JSON payload of a message in the consumer's receipt queue.
type Receipt struct {
	Version int    `json:"v"`
	Run     string `json:"run"`
	ID      string `json:"id"`
	// Handled is false for a message that has been dead-lettered again, with Error.
	Handled bool   `json:"handled"`
	Error   string `json:"error,omitempty"`
	// Retrying is set where the message has only failed an attempt, under [ProbeReported].
	Retrying bool `json:"retrying,omitempty"`
}

// Receipt returns the receipt for a message that carries r.
func (r Record) Receipt(handled bool) Receipt {
	receipt := Receipt{Version: RecordVersion, Run: r.Run, ID: r.ID, Handled: handled}
	if !handled {
		receipt.Error, receipt.Retrying = cut(r.Error, 1024), r.Probe == ProbeReported && r.Reason == ""
	}
	return receipt
}

// Receipts is a stream of one consumer's receipts, of any redrive.
type Receipts interface {
	// Next waits for more receipts.
	Next(ctx context.Context) ([]Receipt, error)
	Close() error
}
