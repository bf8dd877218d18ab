package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

// maxPayload is the most that any broker takes: RabbitMQ 3's default.
const maxPayload = 128 << 20

type redrive struct {
	change
	opts        deadletter.RedriveOptions
	to, payload string
}

func (a *app) redrive() *cobra.Command {
	r := &redrive{change: change{app: a, verb: "redrive", doing: "Redriving", did: "Redrove"}}
	cmd := &cobra.Command{
		Use:        "redrive CONSUMER",
		SuggestFor: []string{"retry", "replay", "requeue"},
		Short:      "Send dead letters back to the consumer that failed",
		Long: `Send dead letters back to the consumer that failed, and no other, with fresh
attempts and their history. It needs a filter or --all, shows what it will send,
and asks. A letter is removed only once the broker has confirmed its copy, so an
interrupted redrive loses nothing: run it again.

--canary N sends N letters first, with one attempt each, and goes on only when
the consumer reports that it has handled them. If they come back, if no report
arrives, or if later letters start to come back, it stops with status 3.

--payload sends an edit as a new letter. The archive keeps the original; with no
archive the edit goes as a canary, and the original stays until it is handled.

With --queue, each letter goes back to where it says that it failed, or to --to.`,
		Example: `  mulligan redrive billing --group 3f9a1c07be --canary 5
  mulligan redrive billing --all --rate 200 --yes
  mulligan redrive billing --id 5f0c2a9e41b7d3c86a1e90f4 --payload order.json
  mulligan redrive --url kafka://localhost:9092 --queue orders.DLT --all --to orders`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case r.opts.CanaryTimeout <= 0:
				return usagef("--canary-timeout must be more than 0s")
			case cmd.Flags().Changed("canary-timeout") && r.opts.Canaries == 0 && r.payload == "":
				return usagef("--canary-timeout does nothing without --canary N")
			case r.payload != "" && len(r.filter.IDs) != 1:
				return usagef("--payload mends one letter: name it with one --id")
			}
			if err := r.check(args); err != nil {
				return err
			}
			if err := r.readPayload(cmd.Context()); err != nil {
				return err
			}
			return a.withSourceFor(cmd.Context(), intent{writes: !r.dryRun, resolution: archive.Redriven}, func(src source) error { return r.from(cmd.Context(), src) })
		},
	}
	flags := cmd.Flags()
	flags.Func("canary", "send `N` first, and go on only if they are handled", once(&r.opts.Canaries, parsePositive))
	flags.DurationVar(&r.opts.CanaryTimeout, "canary-timeout", 30*time.Second, "wait this `DURATION` for word of the canaries")
	flags.Func("rate", "send at most `N` letters a second", once(&r.opts.Rate, parseRate))
	flags.StringVar(&r.payload, "payload", "", "replace the payload of one --id with this `FILE` (- is standard input)")
	flags.StringVar(&r.to, "to", "", "send to this `QUEUE` or Kafka topic, wherever the letters came from")
	must(cmd.MarkFlagFilename("payload"))
	r.addFlags(cmd)
	return cmd
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(text, 64)
	if err != nil || rate <= 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		return 0, errors.New("give the letters a second as a number above 0, such as 200 or 0.5")
	}
	return rate, nil
}

// readPayload changes no byte, since a payload need not be text.
func (r *redrive) readPayload(ctx context.Context) error {
	if r.payload == "" {
		return nil
	}
	in, err := r.openInput(ctx, r.payload)
	if err != nil {
		return err
	}
	defer in.close()
	payload, err := io.ReadAll(io.LimitReader(in, maxPayload+1))
	switch {
	case err != nil:
		return err
	case len(payload) == 0:
		return fmt.Errorf("%s is empty, and would wipe the payload out: was it saved?", in.name)
	case len(payload) > maxPayload:
		return fmt.Errorf("%s is over 128 MiB, which no broker takes", in.name)
	case bytes.HasPrefix(payload, []byte("\ufeff")), bytes.HasPrefix(payload, []byte("\xff\xfe")):
		r.console.warn("%s starts with a byte order mark, which will be sent too: most JSON parsers refuse one", in.name)
	}
	r.opts.Payload = payload
	return nil
}

func (r *redrive) from(ctx context.Context, src source) error {
	courier := src.queue
	if r.to != "" {
		courier = courier.To(r.to)
	}
	ways := newDestinations(courier, r.filter)
	if r.to != "" || r.target.consumer != "" {
		if err := ways.fix(); err != nil {
			return usagef("--to: a letter %w", err)
		}
	} else if r.takesUnread() && !r.yes {
		if err := ways.sample(ctx, r.withProgress(src)); err != nil {
			return err
		}
	}
	r.see = ways.see
	r.describe = func(out *output) {
		ways.print(out)
		r.printOptions(out)
	}
	r.act = func(selection *deadletter.Selection, progress func(deadletter.Result)) (deadletter.Result, error) {
		r.opts.Progress, r.opts.Logger = progress, r.console.logger(slog.LevelInfo)
		result, err := deadletter.Redrive(ctx, selection, courier, r.opts)
		if errors.Is(err, deadletter.ErrUndeliverable) && r.to == "" && r.target.consumer == "" {
			err = fmt.Errorf("%w\n--to QUEUE names a destination", err)
		}
		return result, err
	}
	return r.run(ctx, src)
}

func (r *redrive) printOptions(out *output) {
	if r.opts.Payload != nil {
		out.line("Payload:     replaced with the %s of %s", counted(len(r.opts.Payload), "byte"), escape(r.payload))
	}
	if r.opts.Canaries > 0 {
		out.line("Canaries:    %s first, waiting up to %v for word of them", number(r.opts.Canaries), r.opts.CanaryTimeout)
	}
	if r.opts.Rate > 0 {
		out.line("Rate:        at most %s a second", strconv.FormatFloat(r.opts.Rate, 'f', -1, 64))
	}
}
