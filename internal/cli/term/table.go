package term

import (
	"cmp"
	"strings"
)

const (
	// sampleRows is how many rows fix the widths. The rest stream.
	sampleRows = 100
	// The last column is cut to the terminal, within these bounds.
	narrowestTail, widestTail = 32, 300
	// Gutter is the gap between columns, and the indent of a block.
	Gutter = "  "
)

// Column is a heading, and how the cells below it are set.
type Column struct {
	Title string
	// Numeric columns are aligned on the right.
	Numeric bool
	// Limit is the most columns that a cell may take; 0 means any.
	Limit int
	width int
}

// Row has a cell for each column.
type Row struct {
	Cells []string
	// Remark goes on a line of its own below the cells.
	Remark string
	Style  Style
}

// Table prints rows in columns, in bounded memory. It escapes its cells, and
// prints nothing if it gets no row.
type Table struct {
	Out         *Output
	Columns     []Column
	sample      []Row
	widthsFixed bool
}

// Add prints r, or keeps it until the widths are known.
func (t *Table) Add(r Row) {
	for i, cell := range r.Cells {
		r.Cells[i] = clip(Escape(cmp.Or(cell, "-")), cmp.Or(t.Columns[i].Limit, widestTail))
	}
	if t.widthsFixed {
		t.print(r)
		return
	}
	t.sample = append(t.sample, r)
	if len(t.sample) == sampleRows {
		t.Flush()
	}
}

// Flush prints the rows that have been kept.
func (t *Table) Flush() {
	if len(t.sample) == 0 {
		return
	}
	heading := Row{Style: Bold}
	for i := range t.Columns {
		c := &t.Columns[i]
		heading.Cells, c.width = append(heading.Cells, c.Title), len(c.Title)
		for _, r := range t.sample {
			c.width = max(c.width, columnsOf(r.Cells[i]))
		}
	}
	t.print(heading)
	for _, r := range t.sample {
		t.print(r)
	}
	t.sample, t.widthsFixed = nil, true
}

func (t *Table) print(r Row) {
	var line strings.Builder
	for i, cell := range r.Cells {
		switch padding := strings.Repeat(" ", max(t.Columns[i].width-columnsOf(cell), 0)); {
		case i == len(r.Cells)-1:
			line.WriteString(t.fit(cell, columnsOf(line.String())))
		case t.Columns[i].Numeric:
			line.WriteString(padding + cell + Gutter)
		default:
			line.WriteString(cell + padding + Gutter)
		}
	}
	t.Out.Line("%s", t.Out.Paint(r.Style, line.String()))
	if r.Remark != "" {
		t.Out.Line("%s", t.Out.Paint(Faint, Gutter+t.fit(Escape(r.Remark), len(Gutter))))
	}
}

// fit cuts the end of a line, of which used columns are taken.
func (t *Table) fit(tail string, used int) string {
	if !t.Out.Terminal {
		return clip(tail, widestTail)
	}
	return clip(tail, max(t.Out.columns-used, narrowestTail))
}

// Headline returns the first line of an error.
func Headline(text string) string {
	first, _, more := strings.Cut(strings.TrimSpace(text), "\n")
	if more {
		return strings.TrimSpace(first) + " …"
	}
	return first
}
