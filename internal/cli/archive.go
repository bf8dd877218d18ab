package cli

import (
	"cmp"
	"context"
	"errors"
	"os/user"
	"strings"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/shell"
)

// openArchive returns nil where the config has no archive.
func openArchive(ctx context.Context, cfg brokers.Config, create bool) (opened *archive.Archive, err error) {
	switch {
	case cfg.Archive.URL == "":
	case create:
		opened, err = archive.Open(ctx, cfg.Archive.URL)
	default:
		opened, err = archive.OpenExisting(ctx, cfg.Archive.URL)
	}
	if errors.Is(err, archive.ErrURL) {
		err = &brokers.ConfigError{Key: "archive.url", Problem: strings.TrimPrefix(err.Error(), "open the archive: ")}
	}
	return opened, err
}

// withArchive runs work on the config's archive, or on nil where there is none
// or, without create, none yet.
func (a *app) withArchive(ctx context.Context, cfg brokers.Config, create bool, work func(*archive.Archive) error) error {
	opened, err := openArchive(ctx, cfg, false)
	// It may as well be a wrong path, or the file of another machine.
	missing := errors.Is(err, archive.ErrNotCreated)
	switch {
	case missing && !create:
		a.console.warn("only the broker is read: %v", err)
		err = nil
	case missing:
		a.console.warn("creating an empty archive, since there is none: if serve has one, check archive.url")
		fallthrough
	case err != nil && create:
		opened, err = openArchive(ctx, cfg, true)
	}
	if err != nil {
		return err
	}
	if opened == nil {
		return work(nil)
	}
	return errors.Join(work(opened), opened.Close())
}

// warnOfStrays keeps letters from being overlooked after a broker has moved.
func (a *app) warnOfStrays(consumer string, strays []archive.Consumer) {
	for _, stray := range strays {
		a.console.warn("this leaves out the archived letters of %v, which no running service looks after: if they are this consumer's, run %s",
			stray, shell.Command("mulligan", "adopt", consumer, "--from", stray.Key))
	}
}

// operator is who the archive says has redriven or purged a letter.
func (a *app) operator() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return cmp.Or(a.Getenv("USER"), unknown) // a container's user often has no name
}
