// Package term writes for a terminal, a pipe or a file: tables, JSON Lines, notes,
// colour and a progress bar. It escapes whatever a terminal would obey, since a
// letter's text is a stranger's.
//
// It knows no command, and nothing of letters.
package term

import (
	"io"
	"os"
	"time"

	xterm "golang.org/x/term"
)

// Screen is what is known of where a stream leads.
type Screen struct {
	Terminal bool
	// redraws is set for a terminal that understands escape sequences.
	redraws, colours bool
	// columns is 0 for a file or a pipe.
	columns int
}

func screenOf(w io.Writer, getenv func(string) string) Screen {
	file, ok := w.(*os.File)
	if !ok || !IsTerminal(file) {
		return Screen{}
	}
	s := Screen{Terminal: true, redraws: getenv("TERM") != "dumb", columns: 80}
	s.colours = s.redraws && getenv("NO_COLOR") == ""
	if columns, _, err := xterm.GetSize(int(file.Fd())); err == nil && columns > 0 {
		s.columns = columns
	}
	return s
}

// IsTerminal reports whether a person may be typing at r.
func IsTerminal(r io.Reader) bool {
	file, ok := r.(*os.File)
	return ok && xterm.IsTerminal(int(file.Fd()))
}

// Style is the parameter of an SGR escape sequence.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Yellow Style = "33"
)

// Paint gives text a style, where the screen shows one.
func (s Screen) Paint(how Style, text string) string {
	if !s.colours || how == Plain {
		return text
	}
	return "\x1b[" + string(how) + "m" + text + "\x1b[0m"
}

// When gives an age to a person, and a timestamp to a file that is read later.
func (s Screen) When(at time.Time) string {
	if s.Terminal {
		return Ago(at)
	}
	return Timestamp(at)
}
