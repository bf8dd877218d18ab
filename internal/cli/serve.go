package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/serve"
)

const (
	defaultListen = "127.0.0.1:8080"
	tokenVariable = "MULLIGAN_TOKEN"
	maxTokenFile  = 4 << 10
)

func (a *app) serveCommand() *cobra.Command {
	var opts serve.Options
	var address, tokenFile string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the web console, the archive and alerts",
		Long: `Run the web console, with /metrics and /healthz, for every consumer of the config.
If the config has an archive, dead letters are moved into it, which empties the
brokers' dead-letter queues. If it has a webhook, that hears of dead letters.

An address other than loopback needs a token, from $` + tokenVariable + ` or
--token-file, or else --proxy-user-header.`,
		Example: `  mulligan serve
  mulligan serve --listen :8080 --token-file /run/secrets/token --host mulligan.example.com
  mulligan serve --listen :8080 --proxy-user-header X-Forwarded-User --host mulligan.example.com`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Poll <= 0 {
				return usagef("--poll must be more than 0s")
			}
			if opts.Access.Token, err = a.readToken(cmd.Context(), tokenFile); err != nil {
				return usageError{err}
			}
			if err := opts.Access.Check(address); err != nil {
				return usageError{err}
			}
			if opts.Config, err = a.loadConfig(); err != nil {
				return err
			}
			return a.runServer(cmd.Context(), address, opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&address, "listen", defaultListen, "listen on this `HOST:PORT`")
	flags.StringVar(&tokenFile, "token-file", "", "require the token in this `FILE` (default $"+tokenVariable+")")
	flags.StringVar(&opts.Access.UserHeader, "proxy-user-header", "", "trust a proxy to authenticate, and to name the user in this `HEADER`")
	flags.StringSliceVar(&opts.Access.Hosts, "host", nil, "answer to this host `NAME` too; may be repeated")
	flags.BoolVar(&opts.ReadOnly, "read-only", false, "move no letter: no redrive, no delete, no archiving, no trimming")
	flags.DurationVar(&opts.Poll, "poll", 5*time.Second, "look for dead letters once in this `DURATION`")
	must(cmd.MarkFlagFilename("token-file"))
	return cmd
}

func (a *app) readToken(ctx context.Context, path string) (string, error) {
	if path == "" {
		return strings.TrimSpace(a.Getenv(tokenVariable)), nil
	}
	in, err := a.openInput(ctx, path)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	defer in.close()
	data, err := io.ReadAll(io.LimitReader(in, maxTokenFile+1))
	switch token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")); {
	case err != nil:
		return "", fmt.Errorf("--token-file: %w", err)
	case token == "" || len(data) > maxTokenFile:
		return "", fmt.Errorf("--token-file: %s must hold a token, of at most 4 KiB, and nothing else", in.name)
	default:
		return token, nil
	}
}

func (a *app) runServer(ctx context.Context, address string, opts serve.Options) (err error) {
	if len(opts.Config.Consumers) == 0 {
		return usagef("the config has no consumers: add one")
	}
	opts.Logger, opts.Access.User = a.serverLog(slog.LevelInfo), a.userName()
	opts.Client, err = brokers.Open(ctx, opts.Config, append(a.clientOptions(), brokers.WithLogger(opts.Logger), brokers.WithLazyConnect())...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opts.Client.Close()) }()

	opts.Archive, err = openArchive(ctx, opts.Config, !opts.ReadOnly)
	switch {
	case errors.Is(err, archive.ErrNotCreated):
		return fmt.Errorf("%w: run mulligan serve once without --read-only", err)
	case err != nil:
		return err
	case opts.Archive != nil:
		defer func() { err = errors.Join(err, opts.Archive.Close()) }()
	}
	if host, _, _ := net.SplitHostPort(address); host != "" && net.ParseIP(host) == nil {
		opts.Access.Hosts = append(opts.Access.Hosts, host)
	}
	server, err := serve.New(opts)
	if err != nil {
		return err
	}
	listener, err := listen(ctx, address)
	if err != nil {
		return err
	}
	a.announce(listener)
	return server.Serve(ctx, listener)
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	return listener, nil
}

// announce lets the server run even if nobody reads its address; Run reports that.
func (a *app) announce(listener net.Listener) {
	url := "http://" + listener.Addr().String() + "/"
	if a.json {
		_ = a.out.Object(struct {
			URL string `json:"url"`
		}{url})
	} else {
		a.out.Line("The console is at %s", url)
	}
	_ = a.out.Flush()
}

// serverLog has times and levels, unlike the notes of a command that soon ends.
func (a *app) serverLog(level slog.Level) *slog.Logger {
	opts := &slog.HandlerOptions{Level: level}
	if a.json {
		return slog.New(slog.NewJSONHandler(a.stderr, opts))
	}
	return slog.New(slog.NewTextHandler(a.stderr, opts))
}
