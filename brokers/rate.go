package brokers

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// Rate is a number of calls in a time. Its zero value is no limit.
//
//	brokers.Rate{Count: 50, Per: time.Second}
type Rate struct {
	Count float64
	Per   time.Duration
}

// The lowest rate, one an hour, and the highest, in calls a second.
const minRate, maxRate = 1.0 / 3600, 1e6

var rateUnits = map[string]time.Duration{
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hour": time.Hour,
}

const noRate = "none"

func parseRate(text string) (Rate, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == noRate {
		return Rate{}, nil
	}
	number, unit, _ := strings.Cut(text, "/")
	count, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	per, known := rateUnits[strings.TrimSpace(unit)]
	if err != nil || !known {
		return Rate{}, fmt.Errorf("%.40q is not a rate: write a number and /s, /m or /h, such as 50/s, or none", text)
	}
	return Rate{count, per}, nil
}

// String returns r as a config spells it.
func (r Rate) String() string {
	if r == (Rate{}) {
		return noRate
	}
	for _, unit := range []string{"s", "m", "h"} {
		if rateUnits[unit] == r.Per {
			return fmt.Sprintf("%v/%s", r.Count, unit)
		}
	}
	return fmt.Sprintf("%v/s", r.perSecond())
}

func (r Rate) perSecond() float64 { return r.Count / r.Per.Seconds() }

func (r Rate) isValid() bool {
	return r == (Rate{}) || r.Per > 0 && r.perSecond() >= minRate && r.perSecond() <= maxRate
}

// limiter returns nil for no limit. Calls are spread evenly, with a burst of
// only what makes up for a timer that fires late.
func (r Rate) limiter() *rate.Limiter {
	if r == (Rate{}) {
		return nil
	}
	return rate.NewLimiter(rate.Limit(r.perSecond()), max(int(r.perSecond()/100), 1))
}

// within returns how many calls r allows in d, and at least one. It is 0 for no limit.
func (r Rate) within(d time.Duration) int {
	if r == (Rate{}) {
		return 0
	}
	return max(int(r.perSecond()*d.Seconds()), 1)
}
