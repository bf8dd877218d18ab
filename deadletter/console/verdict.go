package console

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mulligan/mulligan/deadletter"
)

type verdict struct {
	// Tone is a class of the style sheet.
	Tone, Word, Detail string
}

const othersStay = "The letters that it had not reached are where they were."

func (s runState) Verdict() verdict {
	canary, refused := errors.AsType[*deadletter.CanaryError](s.Err)
	switch {
	case s.Running():
		return s.runningVerdict()
	case errors.Is(s.Err, deadletter.ErrBusy) && s.Sent() == 0:
		return verdict{"warn", "Not begun", "Another process is changing this consumer's letters, so nothing was done. Try again when it has ended."}
	case s.Edited && s.Result.CameBack > 0:
		return verdict{"bad", "Still failing", "The edit failed too, and is now a dead letter of its own."}
	case s.Result.CameBack > 0, refused && canary.CameBack:
		return verdict{"bad", "Still failing", "What came back is a dead letter again. " + s.unsent()}
	case refused && s.Edited:
		return verdict{"warn", "No word from the consumer", "The edit is still on its way to it."}
	case refused:
		return verdict{"warn", "No word from the consumer", "The canaries are still on their way to it. " + s.unsent()}
	case s.Err != nil && s.Fault() == nil:
		return verdict{"warn", "Stopped", othersStay}
	case s.Err != nil && !errors.Is(s.Err, deadletter.ErrIncomplete) && !s.onlySkipped():
		return verdict{"bad", "Failed", "No letter was lost. " + othersStay}
	case s.Sent() == 0 && s.Left() > 0:
		return verdict{"warn", "Nothing was done", s.missed()}
	case s.Left() > 0, s.Err != nil:
		return verdict{"warn", "Done in part", s.missed()}
	case s.Result.Kept > 0:
		return verdict{"warn", "No word from the consumer", "The edit was sent, and is not known to have been handled."}
	case s.Canaries >= s.Total:
		return verdict{"good", "Done", "The consumer reported that it handled what was sent."}
	case s.Canaries > 0:
		return verdict{"good", "Done", "The canaries were handled, and no letter came back while the rest were sent. Any that fail later will be dead letters again."}
	case s.Verb == redriving:
		return verdict{"", "Sent", "Nothing watched the letters. Any that fail again will come back as dead letters."}
	default:
		return verdict{"good", "Done", "The letters will not be delivered again."}
	}
}

func (s runState) runningVerdict() verdict {
	switch {
	case s.Stopping:
		return verdict{"busy", "Stopping", "It is finishing the letters that are on their way."}
	case !s.Underway:
		return verdict{"busy", "Waiting", "A consumer has one change at a time. If another process is making one, this waits up to 30 seconds for it to end."}
	default:
		return verdict{"busy", s.Verb.Doing, "You can leave this page: it goes on without you."}
	}
}

// Sent counts the letters that the run has acted on.
func (s runState) Sent() int { return s.Result.Done + s.Result.Kept }

// Left counts the others.
func (s runState) Left() int { return max(s.Total-s.Sent(), 0) }

// onlySkipped reports whether Err tells only of letters that were passed over.
func (s runState) onlySkipped() bool {
	return errors.Is(s.Err, deadletter.ErrUndeliverable) || s.Result.Skipped > 0 && s.Result.Skipped >= s.Left()
}

func (s runState) unsent() string {
	if s.Left() == 0 {
		return "Every letter was sent."
	}
	return "The redrive stopped, with " + counted(s.Left(), "letter") + " not sent."
}

// missed accounts for the letters that a run which went to its end did not act on.
func (s runState) missed() (text string) {
	if s.Result.Skipped > 0 {
		text = "Skipped, as another consumer's or impossible to send: " + counted(s.Result.Skipped, "letter") + ". "
	}
	switch rest := s.Left() - s.Result.Skipped; {
	case rest > 0 && s.Result.Shortfall != "":
		text += counted(rest, "letter") + " could not be reached: " + s.Result.Shortfall + "."
	case rest > 0:
		text += counted(rest, "letter") + " had gone, changed or been taken by another reader since you looked."
	}
	return text
}

// Tally says "sent" while a watched redrive may yet hear of a failure, and once it has.
func (s runState) Tally() string {
	_, refused := errors.AsType[*deadletter.CanaryError](s.Err)
	word := s.Verb.Done
	if refused || s.Result.CameBack+s.Result.Kept > 0 || s.Canaries > 0 && (s.Running() || s.Err != nil) {
		word = "sent"
	}
	tally := fmt.Sprintf("%s of %s %s", number(s.Sent()), number(s.Total), word)
	switch back := s.Result.CameBack; {
	case back == 0:
		return tally
	case back < s.Sent():
		// The others may fail after the redrive has stopped listening.
		return tally + ", at least " + number(back) + " came back"
	default:
		return tally + ", " + number(back) + " came back"
	}
}

// Fault is Err, unless that says no more than that the run was stopped.
func (s runState) Fault() error {
	if onlyCanceled(s.Err) {
		return nil
	}
	// The error says that the redrive was stopped, even one that had sent every letter.
	if canary, refused := errors.AsType[*deadletter.CanaryError](s.Err); refused && canary.Error() == s.Err.Error() {
		return errors.New(canary.Detail)
	}
	return s.Err
}

func onlyCanceled(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !onlyCanceled(err) })
	}
	return errors.Is(err, context.Canceled)
}
