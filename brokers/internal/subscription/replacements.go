package subscription

import "sync"

// replacements has the retries that are being written. A broker may deliver one before its
// original is removed. If it then killed the process, the original would come back and
// leave another retry, and each of those would take its own crashes to be quarantined.
type replacements struct {
	mu sync.Mutex
	// byID goes by the id in the failure record, which duplicates of a message share.
	byID map[string]replacement
}

type replacement struct {
	writes int
	// ended is nil unless a retry waits for it.
	ended chan struct{}
}

func (r *replacements) begin(w *write) { r.count(w, 1) }
func (r *replacements) end(w *write)   { r.count(w, -1) }

func (r *replacements) count(w *write, change int) {
	if w.kind != toRetry {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id := w.job.tracker.ID
	pending := r.byID[id]
	pending.writes += change
	if pending.writes > 0 {
		r.byID[id] = pending
		return
	}
	delete(r.byID, id)
	if pending.ended != nil {
		close(pending.ended)
	}
}

// pendingFor returns a channel that is closed once j has taken its original's place, or nil if it has.
func (r *replacements) pendingFor(j *job) <-chan struct{} {
	if !j.hasRecord() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	pending, found := r.byID[j.tracker.ID]
	if found && pending.ended == nil {
		pending.ended = make(chan struct{})
		r.byID[j.tracker.ID] = pending
	}
	return pending.ended
}
