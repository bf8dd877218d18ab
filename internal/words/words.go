// Package words writes counts for people, alike on the command line and in the
// console. It knows neither.
package words

import (
	"fmt"
	"strconv"
)

// Number writes a count with commas between the thousands.
func Number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), n%1000)
}

// Counted writes a count with a noun whose plural ends in s: "1 letter", "1,200 letters".
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}
