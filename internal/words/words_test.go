package words

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCountsHaveCommasAndPlurals(t *testing.T) {
	for n, want := range map[int]string{0: "0 letters", 1: "1 letter", 999: "999 letters", 1000: "1,000 letters", 12_003_040: "12,003,040 letters"} {
		assert.Equal(t, want, Counted(n, "letter"))
	}
}
