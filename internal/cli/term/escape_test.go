package term

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEscapeLeavesNothingForATerminalToObey(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 注文 \ufffd":        "naïve 注文 \ufffd",
		"\x1b[2J\a\r\n\t\x7f":    `\x1b[2J\a\r\n\t\x7f`,
		"\u009b2J \x9b2J":        `\u009b2J \x9b2J`,
		"\u202e\u2066\u200f":     `\u202e\u2066\u200f`,
		"\u2028\ufeff\U000e0041": `\u2028\ufeff\U000e0041`,
	} {
		assert.Equal(t, want, Escape(text))
	}
}

func TestEscapedJSONMeansTheSame(t *testing.T) {
	const text = "é\x7f\u009b\u202e\U000e0041注"
	line := escapeJSON([]byte(`"` + text + `"`))
	assert.Equal(t, `"é\u007f\u009b\u202e\udb40\udc41注"`, string(line))
	var read string
	require.NoError(t, json.Unmarshal(line, &read))
	assert.Equal(t, text, read)
}

func TestClipCountsColumns(t *testing.T) {
	assert.Equal(t, "abcd", clip("abcd", 4))
	assert.Equal(t, "abc…", clip("abcde", 4))
	assert.Equal(t, "注…", clip("注文書", 4))
}
