package wait

import (
	"time"

	"github.com/mulligan/mulligan/retry"
)

// Reconnect paces every call to a broker that is repeated until it works.
var Reconnect = retry.Policy{InitialDelay: 100 * time.Millisecond, Multiplier: 2, MaxDelay: 5 * time.Second, Jitter: 0.2}
