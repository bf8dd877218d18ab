package sharedlock

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"regexp"
	"strings"
	"sync"
	"time"
)

// longDead is an age that no difference between clocks explains. Such a claim is
// dead at first sight.
const longDead = 15 * time.Minute

// claim is one contender's entry. Each write of it differs from the last.
type claim struct {
	at     time.Time
	writes int
	holder string
}

func (n claim) String() string { return fmt.Sprintf("v1 %d %d %s", n.at.Unix(), n.writes, n.holder) }

// parseClaim takes what it cannot read for a fresh claim, which dies like any other.
func parseClaim(value string) claim {
	var n claim
	var seconds int64
	if _, err := fmt.Sscanf(value, "v1 %d %d", &seconds, &n.writes); err != nil || strings.Count(value, " ") < 3 {
		return claim{at: time.Now(), holder: "another process"}
	}
	n.at, n.holder = time.Unix(seconds, 0), cmp.Or(strings.SplitN(value, " ", 4)[3], "another process")
	return n
}

var unfitForClaim = regexp.MustCompile(`[^A-Za-z0-9_.@-]`)

// Holder names this process to those who wait for it.
var Holder = sync.OnceValue(func() string {
	name := "someone"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // the name does without it
	return fmt.Sprintf("process %d of %.120s", os.Getpid(), unfitForClaim.ReplaceAllString(name+"@"+host, "-"))
})

// contenders has the other claims by name, with when each was first seen as it is.
type contenders map[string]seenClaim

type seenClaim struct {
	value string
	since time.Time
}

// contender is the writer of a live claim.
type contender struct{ name, holder string }

// find returns the live claim, other than own, whose name sorts first, or nil. It
// erases the dead ones.
func (c contenders) find(ctx context.Context, store ClaimStore, own string) (first *contender, _ error) {
	began := time.Now()
	claims, err := store.Read(ctx)
	if err != nil {
		return nil, err
	}
	for name, value := range claims {
		if name == own {
			continue
		}
		if seen, ok := c[name]; !ok || seen.value != value {
			c[name] = seenClaim{value, time.Now()}
		}
		n := parseClaim(value)
		if began.Sub(c[name].since) >= deadAfter || began.Sub(n.at) >= longDead {
			if err := store.Erase(ctx, name); err != nil {
				return nil, err
			}
		} else if first == nil || name < first.name {
			first = &contender{name, n.holder}
		}
	}
	return first, nil
}
