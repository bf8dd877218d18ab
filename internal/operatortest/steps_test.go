package operatortest

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
)

// stepRunner has what one step needs.
type stepRunner struct {
	*operator
	// random is the step's own, so that what one step draws changes no other.
	random *rand.Rand
	// letters are those at the start of the round. Some have an id of their own.
	letters []entry
	// alone is set if no other command of this service runs meanwhile.
	alone bool
}

// A step runs a command, or a few that belong together, and returns what they have said.
type step func(stepRunner, context.Context) (claims, error)

var steps = []step{
	stepRunner.list, stepRunner.groups, stepRunner.show, stepRunner.stats, stepRunner.export, stepRunner.dryRun,
	stepRunner.redriveSome, stepRunner.redriveSome, stepRunner.redriveAll, stepRunner.redriveAll, stepRunner.redriveWithCanary,
	stepRunner.editThatWorks, stepRunner.editThatFails,
	stepRunner.purgeSome, stepRunner.purgeAll, stepRunner.exportAndPurge, stepRunner.importPurged, stepRunner.importPurged,
	stepRunner.serve, stepRunner.serve, stepRunner.serve, stepRunner.receiveMore,
}

// The exit statuses.
const (
	statusDone        = 0
	statusFailed      = 1
	statusCheckSaidNo = 3
)

// accept lets a command fail only for a reason: another may have got in its way.
func (t stepRunner) accept(out output, others ...int) error {
	if !t.alone {
		others = append(others, statusFailed)
	}
	return out.require(append(others, statusDone)...)
}

func (t stepRunner) list(ctx context.Context) (claims, error) {
	f := t.readingFilter()
	out := t.run(ctx, append([]string{"list", "billing"}, f.flags...)...)
	return t.listingOf(out, f, out.stdout)
}

func (t stepRunner) show(ctx context.Context) (claims, error) {
	f := t.byPayload()
	out := t.run(ctx, append([]string{"show", "billing"}, f.flags...)...)
	return t.listingOf(out, f, out.stdout)
}

func (t stepRunner) export(ctx context.Context) (claims, error) {
	return t.exportTo(ctx, t.newFile(), t.readingFilter())
}

// exportTo makes no claim if the export fails.
func (t stepRunner) exportTo(ctx context.Context, file string, f filter) (claims, error) {
	out := t.run(ctx, append([]string{"export", "billing", file}, f.flags...)...)
	if out.status != statusDone {
		return claims{}, t.accept(out)
	}
	saved, err := os.ReadFile(file)
	if err != nil {
		return claims{}, err
	}
	return t.listingOf(out, f, string(saved))
}

func (t stepRunner) listingOf(out output, f filter, lines string) (claims, error) {
	if out.status != statusDone {
		return claims{}, t.accept(out)
	}
	letters, err := decodeLines[listed](lines)
	claim := listing{command: out.command, selects: f.selects}
	for _, letter := range letters {
		claim.payloads = append(claim.payloads, letter.Payload)
	}
	return claims{listings: []listing{claim}}, err
}

func (t stepRunner) groups(ctx context.Context) (c claims, err error) {
	out := t.run(ctx, "groups", "billing")
	if out.status != statusDone {
		return c, t.accept(out)
	}
	groups, err := decodeLines[struct {
		Pattern string
		Count   int
	}](out.stdout)
	sizes := map[string]int{}
	for _, group := range groups {
		sizes[group.Pattern] += group.Count
	}
	for _, cause := range causes {
		c.counts = append(c.counts, count{out.command, withCause(cause), sizes[cause], t.alone})
	}
	return c, err
}

// stats may say that it does not know.
func (t stepRunner) stats(ctx context.Context) (c claims, err error) {
	out := t.run(ctx, "stats", "billing")
	rows, err := decodeLines[struct {
		DeadLetters *int `json:"dead_letters"`
	}](out.stdout)
	for _, row := range rows {
		if row.DeadLetters != nil {
			c.counts = append(c.counts, count{out.command, everything, *row.DeadLetters, t.alone})
		}
	}
	return c, errors.Join(err, out.require(statusDone))
}

func (t stepRunner) dryRun(ctx context.Context) (claims, error) {
	out, result, err := t.runChange(ctx, pick(t.random, []string{"redrive", "purge"}), all, "--dry-run")
	if err != nil || out.status != statusDone {
		return claims{}, errors.Join(err, t.accept(out))
	}
	return claims{counts: []count{{out.command, everything, result.Selected, t.alone}}}, nil
}

// result is all zeros for a command that ends before it has selected letters.
type result struct{ Selected, Done, Kept int }

func (t stepRunner) runChange(ctx context.Context, verb string, f filter, flags ...string) (output, result, error) {
	out := t.run(ctx, slices.Concat([]string{verb, "billing"}, f.flags, flags)...)
	results, err := decodeLines[result](out.stdout)
	if len(results) == 0 {
		return out, result{}, err
	}
	return out, results[0], nil
}

func changeOf(out output, f filter, r result) change {
	return change{command: out.command, selects: f.selects, limit: f.limit, succeeded: out.status == statusDone, selected: r.Selected, done: r.Done}
}

func (t stepRunner) redriveSome(ctx context.Context) (claims, error) {
	return t.redrive(ctx, t.changingFilter())
}

func (t stepRunner) redriveAll(ctx context.Context) (claims, error) { return t.redrive(ctx, all) }

// redrive is slowed, so that a command beside it finds it half done.
func (t stepRunner) redrive(ctx context.Context, f filter) (claims, error) {
	out, result, err := t.runChange(ctx, "redrive", f, "--yes", "--rate", "100")
	return claims{redrives: []change{changeOf(out, f, result)}}, errors.Join(err, t.accept(out))
}

func (t stepRunner) redriveWithCanary(ctx context.Context) (claims, error) {
	f := t.byCause()
	out, result, err := t.runChange(ctx, "redrive", f, "--yes", "--canary", "1")
	var refusal []int
	if !t.alone || slices.ContainsFunc(t.letters, func(e entry) bool { return f.selects(&e) && e.failures > 0 }) {
		refusal = []int{statusCheckSaidNo}
	}
	return claims{redrives: []change{changeOf(out, f, result)}}, errors.Join(err, t.accept(out, refusal...))
}

func (t stepRunner) editThatWorks(ctx context.Context) (claims, error) { return t.edit(ctx, 0) }

func (t stepRunner) editThatFails(ctx context.Context) (claims, error) {
	return t.edit(ctx, always, statusFailed, statusCheckSaidNo)
}

func (t stepRunner) edit(ctx context.Context, failures int, statuses ...int) (claims, error) {
	original := pick(t.random, slices.DeleteFunc(t.withSteadyIDs(), func(e entry) bool { return len(t.payloadsWithID(e.id)) > 1 }))
	edited := order{payload: t.newPayload(), cause: pick(t.random, causes), key: original.key}
	file := t.newFile()
	if err := os.WriteFile(file, []byte(edited.payload), 0o600); err != nil {
		return claims{}, err
	}
	t.ledger.expect(edited, failures)

	f := filter{flags: []string{"--id", original.id}, selects: withPayload(original.payload)}
	out, result, err := t.runChange(ctx, "redrive", f, "--yes", "--payload", file)
	if err := errors.Join(err, t.accept(out, statuses...)); err != nil {
		return claims{}, err
	}
	claim := edit{change: changeOf(out, f, result), original: original.payload, payload: edited.payload, sent: result.Done+result.Kept > 0}
	if result.Done > 0 && t.hasArchive {
		var shown []listed
		shown, err = decodeLines[listed](t.run(ctx, "show", "billing", original.id).stdout)
		claim.archived = slices.Contains(shown, listed{original.id, original.payload})
	}
	return claims{edits: []edit{claim}}, err
}

func (t stepRunner) purgeSome(ctx context.Context) (claims, error) {
	return t.purge(ctx, t.changingFilter())
}

func (t stepRunner) purgeAll(ctx context.Context) (claims, error) { return t.purge(ctx, all) }

func (t stepRunner) purge(ctx context.Context, f filter) (claims, error) {
	out, result, err := t.runChange(ctx, "purge", f, "--yes")
	if f.ambiguous {
		// It must refuse. With no claim, the audit takes any letter that goes for lost.
		return claims{}, errors.Join(err, out.require(statusFailed))
	}
	return claims{purges: []change{changeOf(out, f, result)}}, errors.Join(err, t.accept(out))
}

// exportAndPurge has letters arrive between its two commands. They are not saved, so they must stay.
func (t stepRunner) exportAndPurge(ctx context.Context) (claims, error) {
	file := t.newFile()
	said, err := t.exportTo(ctx, file, t.readingFilter())
	if err != nil || said.listings == nil {
		return said, err
	}
	if err := t.receive(ctx, t.random); err != nil {
		return said, err
	}
	purge, err := t.purge(ctx, filter{flags: []string{"--exported", file}, selects: withPayload(said.listings[0].payloads...)})
	said.add(purge)
	return said, err
}

// importPurged loads the letters that are purged, as the listings of earlier rounds had them.
func (t stepRunner) importPurged(ctx context.Context) (claims, error) {
	var lines []string
	for _, payload := range slices.Sorted(maps.Keys(t.saved)) {
		if len(lines) < 5 && t.ledger.restore(payload) {
			lines = append(lines, t.saved[payload])
		}
	}
	if lines == nil {
		return t.purgeSome(ctx)
	}
	file := t.newFile()
	if err := os.WriteFile(file, []byte(strings.Join(lines, "")), 0o600); err != nil {
		return claims{}, err
	}
	return claims{}, t.run(ctx, "import", "billing", file).require(statusDone)
}

// serve archives the queue or, with no archive, measures it.
func (t stepRunner) serve(ctx context.Context) (claims, error) {
	if t.hasArchive {
		return claims{}, t.serveUntil(ctx, `mulligan_queued_letters{consumer="billing"} 0`)
	}
	return claims{}, t.serveUntil(ctx, `mulligan_broker_up{consumer="billing"} 1`)
}

func (t stepRunner) receiveMore(ctx context.Context) (claims, error) {
	return claims{}, t.receive(ctx, t.random)
}
