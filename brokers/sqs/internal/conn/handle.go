package conn

// Handle is what SQS calls a receipt handle, with the message's receive count when it was given.
//
// A standard queue may deliver a message again while it is hidden, and after it has
// been deleted. It has the same id and a new handle, and SQS may confirm a delete by
// the older handle and keep the message.
type Handle struct {
	Value    string
	Receives int
}

// Later returns the more recent of two handles of one message. It goes by the count,
// because two replies can arrive in either order.
func (h Handle) Later(other Handle) Handle {
	if other.Receives < h.Receives {
		return h
	}
	return other
}

// recentLimit is half of the most ids that a RecentIDs holds, in about a megabyte.
const recentLimit = 5000

// RecentIDs is a set that forgets its oldest members. It keeps whole ids, since
// a message that was mistaken for a member would be deleted.
type RecentIDs struct{ newer, older map[string]struct{} }

// Add makes id a member.
func (r *RecentIDs) Add(id string) {
	if r.newer == nil || len(r.newer) >= recentLimit {
		r.newer, r.older = map[string]struct{}{}, r.newer
	}
	r.newer[id] = struct{}{}
}

// Has reports whether id is still a member.
func (r *RecentIDs) Has(id string) bool {
	_, newer := r.newer[id]
	_, older := r.older[id]
	return newer || older
}
