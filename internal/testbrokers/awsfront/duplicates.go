package awsfront

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// A duplicate is moto's own message, made visible when it should not be. So it has
// the same id, a new receipt handle and a higher receive count.

type receivedMessage struct {
	MessageID     string `json:"MessageId"`
	ReceiptHandle string
	Attributes    struct {
		Receives int `json:"ApproximateReceiveCount,string"`
	}
}

type messageKey struct {
	queue resource
	id    string
}

// tracked is a message of a standard queue.
type tracked struct {
	// latest is the only handle that is sure to delete it, from its receive number receives.
	latest   string
	receives int
	// duplicated has the kinds that it has had. It has each once at most.
	duplicated map[Quirk]bool
	// deletedBy is the delete that it has survived, until it is received again.
	deletedBy *request
}

// noteReceived returns the handles of the messages that are to be visible again at once.
func (q *quirkState) noteReceived(req *request, messages []receivedMessage) (again []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.DuplicateHidden+q.DuplicateDeleted == 0 || !req.onStandardQueue() {
		return nil
	}
	for _, m := range messages {
		key := messageKey{req.target, m.MessageID}
		t := q.byID[key]
		if t == nil {
			t = &tracked{duplicated: map[Quirk]bool{}}
			q.byID[key] = t
		}
		q.byHandle[m.ReceiptHandle], t.deletedBy = t, nil
		// Two of moto's replies can arrive here in either order.
		if m.Attributes.Receives == 0 || m.Attributes.Receives > t.receives {
			t.latest, t.receives = m.ReceiptHandle, m.Attributes.Receives
		}
		if q.duplicates(t, HiddenDuplicate, q.DuplicateHidden) {
			again = append(again, m.ReceiptHandle)
		}
	}
	return again
}

func (q *quirkState) duplicates(t *tracked, kind Quirk, probability float64) bool {
	if t.duplicated[kind] || !q.happens(kind, probability) {
		return false
	}
	t.duplicated[kind] = true
	return true
}

// quirkOfDelete returns the quirk that keeps a delete from taking effect, or "".
func (q *quirkState) quirkOfDelete(req *request, handle string) Quirk {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.byHandle[handle]
	switch {
	case t == nil:
		return ""
	case handle != t.latest:
		q.counts[IgnoredDelete]++
		return IgnoredDelete
	}
	if !q.duplicates(t, DeletedDuplicate, q.DuplicateDeleted) {
		return ""
	}
	t.deletedBy = req
	return DeletedDuplicate
}

// skipDeletes confirms the deletes that are to have no effect, and returns the other entries.
func (f *Front) skipDeletes(ctx context.Context, req *request, entries []*entry) (rest []*entry, confirmed []success, err error) {
	if req.op != opDelete {
		return entries, nil, nil
	}
	for _, e := range entries {
		quirk := f.quirks.quirkOfDelete(req, e.ReceiptHandle)
		if quirk == "" {
			rest = append(rest, e)
			continue
		}
		confirmed = append(confirmed, success{ID: e.ID})
		if quirk == DeletedDuplicate {
			err = errors.Join(err, f.reveal(ctx, req, e.ReceiptHandle))
		}
	}
	return rest, confirmed, err
}

// DropCopies removes the messages that have survived their delete, unless they have
// been received since. A test calls it before it says what a queue must hold.
func (f *Front) DropCopies(ctx context.Context) (err error) {
	deletes := map[string]*request{}
	f.quirks.mu.Lock()
	for _, t := range f.quirks.byID {
		if t.deletedBy != nil {
			deletes[t.latest], t.deletedBy = t.deletedBy, nil
		}
	}
	f.quirks.mu.Unlock()
	for handle, req := range deletes {
		err = errors.Join(err, f.callOnMessage(ctx, req, "DeleteMessage", map[string]any{"ReceiptHandle": handle}))
	}
	return err
}

func (f *Front) reveal(ctx context.Context, req *request, handle string) error {
	return f.callOnMessage(ctx, req, "ChangeMessageVisibility", map[string]any{"ReceiptHandle": handle, "VisibilityTimeout": 0})
}

// callOnMessage calls moto on req's queue. It ignores a refusal, which means that
// the message or the queue has gone meanwhile.
func (f *Front) callOnMessage(ctx context.Context, req *request, action string, fields map[string]any) error {
	var in struct{ QueueURL string }
	if err := json.Unmarshal(req.body, &in); err != nil {
		return err
	}
	fields["QueueUrl"] = in.QueueURL
	body, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	like := req.http.Clone(ctx)
	like.Header.Set("X-Amz-Target", "AmazonSQS."+action)
	_, err = f.moto.forward(ctx, like, body)
	return err
}
