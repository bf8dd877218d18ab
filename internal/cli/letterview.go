package cli

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

const labelColumns = 14

// printLetter puts the payload last, where a long one hides nothing else.
func printLetter(out *output, l *deadletter.Letter, note *archive.Note) {
	field := func(label, value string) {
		if value != "" {
			out.line("%s%s", out.paint(bold, fmt.Sprintf("%-*s", labelColumns, label)), escapeBlock(value, strings.Repeat(" ", labelColumns)))
		}
	}
	field("ID", l.ID)
	field("Resolved", describeNote(note))
	field("Group", l.GroupID())
	field("Consumer", l.Consumer)
	field("Topic", l.Topic)
	field("Key", escape(string(l.Key)))
	field("Reason", string(l.Reason))
	field("Error", l.Error)
	field("Error type", l.ErrorType)
	field("Attempts", attemptsOf(l))
	field("Redrives", number(l.Redrives))
	field("First failed", stampAndAge(l.FirstFailedAt))
	field("Last failed", stampAndAge(l.FailedAt))
	if !l.ExpiresAt.IsZero() {
		field("Expires", stamp(l.ExpiresAt)+", when the broker deletes it")
	}
	field("Edited", stampAndAge(l.EditedAt))
	field("Edit of", l.EditOf)
	field("Published", stampAndAge(l.Origin.PublishedAt))
	field("Origin", describeOrigin(l.Origin))
	field("Returns to", l.ReturnTo)
	field("Host", l.Host)
	field("Format", string(l.Format))
	if l.Truncated {
		field("Note", "the record was cut to fit")
	}

	section := func(title, body string) { printSection(out, title, body) }
	section("History", describeHistory(l))
	section("Stack", l.Stack)
	section("Displaced record", l.Displaced)
	section("Headers", describeHeaders(l.Headers))
	section("Properties", describePairs(l.Properties))
	section("Withheld from a redrive", describePairs(l.Origin.Withheld))
	printPayload(out, "Payload", l.Payload)
}

func printSection(out *output, title, body string) {
	if body != "" {
		out.line("\n%s\n%s", out.paint(bold, escape(title)), gutter+escapeBlock(strings.TrimSuffix(body, "\n"), gutter))
	}
}

func printPayload(out *output, title string, payload []byte) {
	switch size := counted(len(payload), "byte"); {
	case payload == nil:
		printSection(out, title, "(null)")
	case len(payload) == 0:
		printSection(out, title, "(empty)")
	case !utf8.Valid(payload) || bytes.IndexByte(payload, 0) >= 0:
		printSection(out, title+" ("+size+", binary)", hex.Dump(payload))
	default:
		printSection(out, title+" ("+size+")", string(payload))
	}
}

func describeNote(note *archive.Note) string {
	if note == nil {
		return ""
	}
	return fmt.Sprintf("%s by %s at %s", note.Resolution, cmp.Or(note.By, unknown), stampAndAge(note.At))
}

func stampAndAge(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s (%s)", stamp(at), ago(at))
}

func describeOrigin(o deadletter.Origin) string {
	var parts []string
	if o.Partition != nil {
		parts = append(parts, fmt.Sprint("partition ", *o.Partition))
	}
	if o.Offset != nil {
		parts = append(parts, fmt.Sprint("offset ", *o.Offset))
	}
	for _, part := range [][2]string{{"exchange", o.Exchange}, {"routing key", o.RoutingKey}, {"message id", o.MessageID}} {
		if part[1] != "" {
			parts = append(parts, fmt.Sprintf("%s %q", part[0], part[1]))
		}
	}
	return strings.Join(parts, ", ")
}

func describeHistory(l *deadletter.Letter) string {
	var b strings.Builder
	round := 0
	for _, failure := range l.History {
		if failure.Redrives != round {
			round = failure.Redrives
			fmt.Fprintf(&b, "after redrive %d:\n", round)
		}
		fmt.Fprintf(&b, "%s  attempt %d  %s\n", stamp(failure.At), failure.Attempt, escape(failure.Error))
	}
	if l.HistoryOmitted > 0 {
		fmt.Fprintf(&b, "(%s cut from the middle)\n", counted(l.HistoryOmitted, "failure"))
	}
	return b.String()
}

func describeHeaders(headers []deadletter.Header) string {
	var b strings.Builder
	for _, header := range headers {
		name, value := header.Name, string(header.Value)
		if header.Type != "" {
			name += " (" + header.Type + ")"
		}
		if header.Value == nil {
			value = "(null)"
		}
		b.WriteString(escape(name+": "+value) + "\n")
	}
	return b.String()
}

func describePairs(pairs map[string]string) string {
	var b strings.Builder
	for _, name := range names(pairs) {
		b.WriteString(escape(name+": "+pairs[name]) + "\n")
	}
	return b.String()
}
