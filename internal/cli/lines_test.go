package cli

import (
	"bufio"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoByteOfALineIsSearchedTwice(t *testing.T) {
	split := anyLineEnd()
	advance, _, err := split([]byte("abc"), false)
	require.NoError(t, err)
	require.Zero(t, advance)
	// Only a second search could find the line end that has been put in what it has seen.
	_, line, err := split([]byte("a\ncde\n"), false)
	require.NoError(t, err)
	assert.Equal(t, "a\ncde", string(line))
}

func TestLinesEndAlikeHoweverTheyArrive(t *testing.T) {
	lines := bufio.NewScanner(iotest.OneByteReader(strings.NewReader("ab\r\ncd\ref\n\r\n\rgh")))
	lines.Split(anyLineEnd())
	var read []string
	for lines.Scan() {
		read = append(read, lines.Text())
	}
	assert.Equal(t, []string{"ab", "cd", "ef", "", "", "gh"}, read)
}

func TestALineMayTakeItsLimitAndNoMore(t *testing.T) {
	longest := strings.Repeat("x", maxLine)
	lines := scanLines(strings.NewReader("a\r\n" + longest + "\r\n" + longest + "x\n"))
	var sizes []int
	for lines.Scan() {
		sizes = append(sizes, len(lines.Bytes()))
	}
	assert.Equal(t, []int{1, maxLine}, sizes)
	assert.ErrorIs(t, lines.Err(), bufio.ErrTooLong)
}
