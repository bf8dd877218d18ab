package control

import "github.com/mulligan/mulligan/deadletter"

// HeldError stands for the error of a message that waits in its place, where the broker has only its count and its due time.
const HeldError = "(the error is not stored while a message waits in its place)"

// Holds tells such messages that an operator has seen from those that fail later, for a process
// that has taken one over and cannot know when it failed. It has the latest due time, in Unix
// seconds, for each count of attempts. The last element is for all higher counts too.
type Holds []int64

const mostHeldAttempts = 15

func holdIndex(letter *deadletter.Letter) int { return min(max(letter.Attempts, 0), mostHeldAttempts) }

// Add notes a message that waits in its place.
func (h *Holds) Add(letter *deadletter.Letter) {
	i := holdIndex(letter)
	*h = append(*h, make(Holds, max(i+1-len(*h), 0))...)
	(*h)[i] = max((*h)[i], letter.RetryAt.Unix())
}

func (h Holds) covers(letter *deadletter.Letter) bool {
	i := holdIndex(letter)
	return i < len(h) && letter.RetryAt.Unix() <= h[i]
}
