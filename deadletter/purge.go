package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Purge deletes the selected letters for good. progress, which may be nil, is
// called as they go. If ctx ends, the letters that are left stay. The error wraps
// [ErrIncomplete] if the purge ran to its end but missed letters.
func Purge(ctx context.Context, selection *Selection, progress func(Result)) (Result, error) {
	p := newPipeline(selection, progress)
	if id := selection.sharedID; id != "" {
		err := fmt.Errorf("different messages have the id %s, so nothing was purged: choose among them by key or payload, or export them and purge the export", id)
		return p.result, errors.Join(err, selection.Close(ctx))
	}
	err := p.run(ctx, func(ctx context.Context) error {
		for entries := range p.found {
			if err := cmp.Or(context.Cause(ctx), lockErr(entries)); err != nil {
				return err
			}
			p.remove(p.skipStrays(entries))
		}
		return nil
	})
	return p.finish(err)
}

// Transfer adds the selected letters to another store, and removes each only once
// that store has it. A fault may leave a letter in both. Letters that are out of
// reach, or another consumer's, stay: the result tells of them, and they are no error.
func Transfer(ctx context.Context, selection *Selection, to Store) (Result, error) {
	p := newPipeline(selection, nil)
	err := p.run(ctx, func(ctx context.Context) error {
		for entries := range p.found {
			if err := lockErr(entries); err != nil {
				return err
			}
			entries = p.skipStrays(entries)
			if len(entries) == 0 {
				continue
			}
			letters := make([]Letter, len(entries))
			for i := range entries {
				letters[i] = entries[i].Named()
			}
			if err := to.Add(ctx, letters); err != nil {
				return err
			}
			p.remove(entries)
		}
		return nil
	})
	return p.result, err
}

// skipStrays returns the rest.
func (p *pipeline) skipStrays(entries []Entry) []Entry {
	for i := range entries {
		if entries[i].Stray != "" {
			p.skip(&entries[i].Letter, errors.New("was left alone: "+entries[i].Stray))
		}
	}
	return slices.DeleteFunc(entries, func(entry Entry) bool { return entry.Stray != "" })
}
