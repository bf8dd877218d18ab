package conn

import "time"

// beat is the spacing of the moments at which a process makes its regular requests.
const beat = 250 * time.Millisecond

var firstBeat = time.Now()

// OnBeat shortens a pause of a second or more, so that it ends on a beat. To wake
// costs an idle process more than a request does, so its consumers wake together.
func OnBeat(pause time.Duration) time.Duration {
	if pause < time.Second {
		return pause
	}
	return pause - (time.Since(firstBeat)+pause)%beat
}
