package term

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestProgressGivesRateAndTimeLeft(t *testing.T) {
	assert.Equal(t, "[#####---------------] 12,500/50,000  500/s  1m15s left", describeProgress(12_500, 50_000, 25*time.Second))
	assert.Equal(t, "[####################] 12/12", describeProgress(12, 10, 0))
}
