package term

import (
	"fmt"
	"strings"
	"time"

	"github.com/mulligan/mulligan/internal/words"
)

const (
	barColumns  = 20
	redrawEvery = 100 * time.Millisecond
)

// Progress is the bar for one stage of a command. Only a terminal shows it.
type Progress struct {
	stderr       *Stderr
	verb         string
	began, drawn time.Time
}

// Progress begins a stage, and draws nothing yet.
func (s *Stderr) Progress(verb string) *Progress {
	return &Progress{stderr: s, verb: verb, began: time.Now()}
}

// Update takes a total of 0 for one that is not known.
func (p *Progress) Update(done, total int) {
	if !p.stderr.redraws || time.Since(p.drawn) < redrawEvery {
		return
	}
	if done > 0 {
		p.drawn = time.Now()
	}
	// A bar that wraps cannot be erased.
	p.stderr.setBar(clip(p.verb+" "+describeProgress(done, total, time.Since(p.began)), p.stderr.columns-1))
}

// End erases the bar.
func (p *Progress) End() { p.stderr.setBar("") }

func describeProgress(done, total int, elapsed time.Duration) string {
	text := words.Number(done)
	if total > 0 {
		total = max(total, done) // SQS estimates it
		filled := barColumns * done / total
		text = fmt.Sprintf("[%s%s] %s/%s", strings.Repeat("#", filled), strings.Repeat("-", barColumns-filled), text, words.Number(total))
	}
	if elapsed < time.Second || done == 0 {
		return text
	}
	rate := float64(done) / elapsed.Seconds()
	text += fmt.Sprintf("  %s/s", words.Number(int(rate+0.5)))
	if total > done {
		text += fmt.Sprintf("  %s left", formatDuration(time.Duration(float64(total-done)/rate)*time.Second))
	}
	return text
}
