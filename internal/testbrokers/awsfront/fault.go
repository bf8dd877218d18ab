package awsfront

import (
	"context"
	"fmt"
	"net/http"
)

// A Hook chooses what goes wrong with a call. Calls run it concurrently. It may
// block to make a call slow, but must return when ctx ends.
type Hook func(ctx context.Context, call Call) Fault

// A Call is one request, as a Hook sees it.
type Call struct {
	// Action is the API's name for the call, such as "ReceiveMessage".
	Action string
	// Resource is the bare name of the queue or topic, if the call has one.
	Resource string
	// Entries holds the messages that the call sends, deletes or hides. A call
	// that is not a batch has one, with no ID.
	Entries []Entry
}

// An Entry is one message of a Call.
type Entry struct {
	ID            string
	Body          string
	ReceiptHandle string
}

// A Fault is what goes wrong with one call. The zero Fault lets it through.
type Fault struct {
	// Err refuses the whole call, which then has no effect.
	Err *Error
	// Entries fails the entries with these IDs. The rest of a batch takes
	// effect, and its reply is a 200 that lists the failures.
	Entries map[string]*Error
	// Empty answers a receive with no messages, whatever the queue has. SQS does
	// that in rare cases, even to a long poll.
	Empty bool
	// LoseReply drops the connection after the call has taken effect.
	LoseReply bool
}

// An Error is a refusal by the service.
type Error struct {
	// Status is the HTTP status. Below 500, the sender is at fault.
	Status  int
	Code    string
	Message string
}

// Errors to inject. The SDK retries the first two by itself, twice by default.
var (
	Throttled     = &Error{Status: http.StatusBadRequest, Code: "RequestThrottled", Message: "Rate exceeded"}
	InternalError = &Error{Status: http.StatusInternalServerError, Code: "InternalError", Message: "Internal error"}
	AccessDenied  = &Error{Status: http.StatusForbidden, Code: "AccessDenied", Message: "Access to the resource is denied"}
)

func (e *Error) senderFault() bool { return e.Status < http.StatusInternalServerError }

func (e *Error) blame() string {
	if e.senderFault() {
		return "Sender"
	}
	return "Receiver"
}

func badRequest(code, format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalidValue(format string, args ...any) *Error {
	return badRequest(codeInvalidValue, format, args...)
}

func missing(parameter string) *Error {
	return badRequest(codeMissing, "The request must contain the parameter %s.", parameter)
}

// The rules use SQS's codes, which snsProtocol translates.
const (
	codeInvalidValue     = "InvalidParameterValue"
	codeInvalidAttribute = "InvalidMessageAttribute" // SQS has no code of its own for this
	codeInvalidContents  = "InvalidMessageContents"
	codeMissing          = "MissingParameter"
)
