package term

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Escape spells out all that a terminal would obey or hide: C0 and C1 controls,
// bidirectional overrides and other invisible characters, and bytes that are not UTF-8.
func Escape(text string) string { return escapeAllBut(text, "") }

// EscapeBlock keeps the layout of text, and starts each later line with
// indent, so that none can pass for one of the command's own.
func EscapeBlock(text, indent string) string {
	return strings.ReplaceAll(escapeAllBut(text, "\n\t"), "\n", "\n"+indent)
}

func escapeAllBut(text, kept string) string {
	var b strings.Builder
	b.Grow(len(text))
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; invalid || !unicode.IsGraphic(r) && !strings.ContainsRune(kept, r) {
			quoted := strconv.QuoteToASCII(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// escapeJSON does for a line of JSON what Escape does for text, and keeps its
// meaning. An encoder escapes the C0 controls only.
func escapeJSON(line []byte) []byte {
	var escaped []byte
	copied := 0
	for at := 0; at < len(line); {
		if line[at] < '\x7f' {
			at++
			continue
		}
		r, size := utf8.DecodeRune(line[at:])
		if size == 1 || !unicode.IsGraphic(r) {
			escaped, copied = append(escaped, line[copied:at]...), at+size
			for _, unit := range utf16.AppendRune(nil, r) {
				escaped = fmt.Appendf(escaped, `\u%04x`, unit)
			}
		}
		at += size
	}
	if escaped == nil {
		return line
	}
	return append(escaped, line[copied:]...)
}

// columnsOf returns how wide escaped text is on a terminal.
func columnsOf(text string) (columns int) {
	for _, r := range text {
		columns += runeColumns(r)
	}
	return columns
}

func runeColumns(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
		return 2
	default:
		return 1
	}
}

// clip cuts escaped text to at most that many columns, and shows the cut.
func clip(text string, columns int) string {
	used, fits := 0, 0
	for at, r := range text {
		if used < columns {
			fits = at
		}
		used += runeColumns(r)
		if used > columns {
			return text[:fits] + "…"
		}
	}
	return text
}
