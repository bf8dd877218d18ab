package awsfront

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"
)

// answer carries out a request. Its error means that moto failed, not the call.
func (f *Front) answer(ctx context.Context, req *request, fault Fault) (reply, error) {
	if fault.Err != nil {
		return req.protocol.refuse(fault.Err), nil
	}
	if req.action == "ReceiveMessage" && fault.Empty {
		return reply{status: http.StatusOK, header: jsonHeader(), body: []byte("{}")}, nil
	}
	if req.action == "ReceiveMessage" {
		return f.receive(ctx, req)
	}
	// Abandoning a write would leave the front unsure whether moto made it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if req.op != opOther {
		return f.write(ctx, req, fault.Entries)
	}
	answer, err := f.moto.forward(ctx, req.http, req.body)
	switch req.action {
	case "GetQueueAttributes":
		if err == nil && answer.status == http.StatusOK {
			return f.counts.age(req.target, answer, f.memory.now())
		}
	case "SetQueueAttributes":
		f.memory.with(req.target, func(s *resourceState, _ time.Time) { s.settingsAt = time.Time{} })
	case "DeleteQueue", "DeleteTopic":
		f.memory.forget(req.target)
	}
	return answer, err
}

func (f *Front) receive(ctx context.Context, req *request) (reply, error) {
	to, refusal, err := f.settings(ctx, req)
	if err != nil {
		return reply{}, err
	}
	if refusal != nil {
		return *refusal, nil
	}
	visibility := to.visibility
	if req.visibility != nil {
		visibility = *req.visibility
	}
	if visibility < 0 || seconds(visibility) > maxVisibility {
		return req.protocol.refuse(invalidVisibility(visibility)), nil
	}
	body, err := f.quirks.reorderRequest(req, req.body)
	if err != nil {
		return reply{}, err
	}
	answer, err := f.moto.forward(ctx, req.http, body)
	if err != nil || answer.status != http.StatusOK {
		return answer, err
	}
	var out struct{ Messages []receivedMessage }
	if err := json.Unmarshal(answer.body, &out); err != nil {
		return reply{}, err
	}
	f.memory.with(req.target, func(s *resourceState, now time.Time) {
		for _, m := range out.Messages {
			s.receipts[m.ReceiptHandle] = receipt{received: now, expires: now.Add(seconds(visibility))}
		}
	})
	for _, handle := range f.quirks.noteReceived(req, out.Messages) {
		if err := f.reveal(ctx, req, handle); err != nil {
			return reply{}, err
		}
	}
	return f.quirks.reorderReply(req, answer)
}

// write sends, deletes or hides messages. moto sees only the entries that pass.
func (f *Front) write(ctx context.Context, req *request, injected map[string]*Error) (reply, error) {
	to, refusal, err := f.settings(ctx, req)
	if err != nil {
		return reply{}, err
	}
	if refusal != nil {
		return *refusal, nil
	}
	if req.batch {
		if e := checkBatch(req.entries, to); e != nil {
			return req.protocol.refuse(e), nil
		}
	}
	if to.fifo && req.op == opSend {
		var turn *sync.Mutex
		f.memory.with(req.target, func(s *resourceState, _ time.Time) { turn = &s.fifoSend })
		turn.Lock()
		defer turn.Unlock()
	}

	out := outcome{Successful: []success{}, Failed: []failure{}}
	var passed []*entry
	for _, e := range req.entries {
		duplicate, refused := f.checkEntry(req, e, to, injected[e.ID])
		switch {
		case refused != nil && !req.batch:
			return req.protocol.refuse(refused), nil
		case refused != nil:
			out.Failed = append(out.Failed, failure{
				ID: e.ID, Code: req.protocol.entryCode(refused), Message: refused.Message, SenderFault: refused.senderFault(),
			})
		case duplicate != nil:
			out.Successful = append(out.Successful, *duplicate)
		default:
			passed = append(passed, e)
		}
	}
	passed, confirmed, err := f.skipDeletes(ctx, req, passed)
	if err != nil {
		return reply{}, err
	}
	out.Successful = append(out.Successful, confirmed...)
	if len(passed) == 0 {
		return req.protocol.encode(req, out)
	}

	body := req.body
	if len(passed) < len(req.entries) {
		if body, err = req.protocol.narrow(req, passed); err != nil {
			return reply{}, err
		}
	}
	if req.op == opSend {
		if body, err = f.quirks.reorderRequest(req, body); err != nil {
			return reply{}, err
		}
	}
	answer, err := f.moto.forward(ctx, req.http, body)
	if err != nil || answer.status != http.StatusOK {
		return answer, err
	}
	done, err := req.protocol.decode(req, answer.body)
	if err != nil {
		return reply{}, err
	}
	f.memory.with(req.target, func(s *resourceState, now time.Time) {
		for _, e := range passed {
			if i := slices.IndexFunc(done.Successful, func(d success) bool { return d.ID == e.ID }); i >= 0 {
				s.record(req.op, e, done.Successful[i], to, now)
			}
		}
	})
	out.Successful = append(out.Successful, done.Successful...)
	out.Failed = append(out.Failed, done.Failed...)
	return req.protocol.encode(req, out)
}

// checkEntry returns neither a duplicate's result nor a refusal if e may go to moto.
func (f *Front) checkEntry(req *request, e *entry, to settings, injected *Error) (duplicate *success, refused *Error) {
	if injected != nil {
		return nil, injected
	}
	if req.op == opSend {
		if refused := checkMessage(e, to); refused != nil {
			return nil, refused
		}
	}
	f.memory.with(req.target, func(s *resourceState, now time.Time) {
		if req.op == opSend {
			if first, ok := s.duplicate(e, to, now); ok {
				duplicate = &first
			}
			return
		}
		refused = s.checkReceipt(e, to, now)
		if refused == nil && req.op == opChangeVisibility {
			refused = s.checkVisibility(e, now)
		}
	})
	return duplicate, refused
}
