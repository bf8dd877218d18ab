package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/cli/term"
)

var templateFormats = []string{"cloudformation", "rabbitmq", "terraform"}

func (a *app) provisionCommand() *cobra.Command {
	var dryRun bool
	var format string
	cmd := &cobra.Command{
		Use:   "provision [CONSUMER...]",
		Short: "Create the topics and queues that the consumers need",
		Long: `Create all the topics, queues and bindings that the consumers need, so that
services can run with provision: false. No setting of what exists is replaced.

--print connects to nothing, and writes a file for another tool to create them from.`,
		Example: `  mulligan provision --dry-run
  mulligan provision
  mulligan provision --print cloudformation > queues.template
  mulligan provision --print terraform > queues/main.tf
  mulligan provision --print rabbitmq > definitions.json`,
		ValidArgsFunction: a.completeArguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case format != "" && !slices.Contains(templateFormats, format):
				return usagef("--print: unknown format %q (known: %s)", format, strings.Join(templateFormats, ", "))
			case format != "" && (dryRun || len(args) > 0):
				return usagef("--print describes a whole broker and creates nothing: give no consumer and no --dry-run")
			case format == "" && a.target.broker != "":
				return usagef("--broker goes with --print: to provision less than all, name the consumers")
			}
			if format != "" {
				return a.printTemplate(format)
			}
			needs, err := forServices(a, args, 1, func(c *choice) ([]need, error) {
				return a.provisionConsumers(cmd.Context(), c.Config, c.consumers, dryRun)
			})
			if dryRun && !a.json {
				for _, line := range totalLines(needs, err != nil) {
					a.out.Line("%s", line)
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "show the plan and its totals, and create nothing")
	cmd.Flags().StringVar(&format, "print", "", "print a template in this `FORMAT`: cloudformation, rabbitmq or terraform")
	cmd.Flags().StringVar(&a.target.broker, "broker", "", "print for this `BROKER` of the config, where it has several")
	must(cmd.RegisterFlagCompletionFunc("print", cobra.FixedCompletions(templateFormats, cobra.ShellCompDirectiveNoFileComp)))
	must(cmd.RegisterFlagCompletionFunc("broker", a.completeBrokers))
	return cmd
}

func (a *app) printTemplate(format string) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	broker, err := chooseBroker(cfg, a.target.broker)
	if err != nil {
		return err
	}
	text, err := brokers.Template(onlyBroker(cfg, broker), broker, format, a.clientOptions()...)
	if err == nil {
		_, err = a.out.Write(text)
	}
	return err
}

// step is one line of a plan.
type step struct {
	Service  string `json:"service,omitempty"`
	Consumer string `json:"consumer"`
	Broker   string `json:"broker"`
	// Action is "keep", "create", or "ensure" where it is not known whether the thing exists.
	Action string `json:"action"`
	DryRun bool   `json:"dry_run"`
	brokers.Resource
}

// provisionConsumers returns what each consumer needs, so that a shared thing is there more than once.
func (a *app) provisionConsumers(ctx context.Context, cfg brokers.Config, consumers []string, dryRun bool) (needs []need, _ error) {
	for name, broker := range cfg.Brokers {
		broker.Provision = !dryRun
		cfg.Brokers[name] = broker
	}
	// All are planned before any is created, so that a shared topic is seen as it was.
	results, err := forConsumers(ctx, a, cfg, consumers, (*brokers.Client).Plan)
	if err != nil {
		return nil, err
	}
	failed := failures(results)
	if failed != nil && !dryRun {
		return nil, errors.Join(failed, errors.New("nothing was created"))
	}
	if !dryRun {
		prepared, err := forConsumers(ctx, a, cfg, consumers, func(client *brokers.Client, ctx context.Context, name string) (struct{}, error) {
			if err := client.Prepare(ctx, name); err != nil {
				return struct{}{}, err
			}
			return struct{}{}, checkOptional(ctx, client, name, results)
		})
		if err = errors.Join(err, failures(prepared)); err != nil {
			return nil, errors.Join(err, errors.New("some may have been created: --dry-run shows what is left"))
		}
	}

	var steps []step
	seen := map[[3]string]bool{}
	for _, v := range results {
		for _, resource := range v.value {
			broker := cmp.Or(resource.DrainFrom, v.broker)
			needs = append(needs, need{cfg.Service, keyOfBroker(cfg, broker), resource})
			if key := [...]string{broker, resource.Kind, resource.Name}; !seen[key] {
				steps, seen[key] = append(steps, step{cfg.Service, v.consumer, broker, actionFor(resource), dryRun, resource}), true
			}
		}
	}
	return needs, errors.Join(failed, a.printPlan(cfg, steps, dryRun))
}

// optionalCures is by the kinds that Prepare may fail to create and only log, since a service can start without them.
var optionalCures = map[string]string{
	"redrive policy": "its queue has no redrive policy: allow sqs:ListDeadLetterSourceQueues and sqs:SetQueueAttributes",
	"stream":         "it cannot be paused without the stream mulligan-control: allow this user to configure that",
}

// checkOptional fails if such a thing was planned, and is still missing.
func checkOptional(ctx context.Context, client *brokers.Client, consumer string, planned []*consumerResult[[]brokers.Resource]) error {
	isWanted := func(r brokers.Resource) bool { return optionalCures[r.Kind] != "" && actionFor(r) != "keep" }
	if !slices.ContainsFunc(planned, func(v *consumerResult[[]brokers.Resource]) bool {
		return v.consumer == consumer && slices.ContainsFunc(v.value, isWanted)
	}) {
		return nil
	}
	left, err := client.Plan(ctx, consumer)
	if i := slices.IndexFunc(left, isWanted); i >= 0 {
		return fmt.Errorf("consumer %s: %s", consumer, optionalCures[left[i].Kind])
	}
	return err
}

func actionFor(resource brokers.Resource) string {
	switch {
	case resource.Exists == nil:
		return "ensure"
	case *resource.Exists:
		return "keep"
	default:
		return "create"
	}
}

func (a *app) printPlan(cfg brokers.Config, steps []step, dryRun bool) error {
	if a.json {
		return term.Objects(a.out, steps)
	}
	t := term.Table{Out: a.out, Columns: []term.Column{{Title: "CONSUMER"}, {Title: "ACTION"}, {Title: "KIND"}, {Title: "NAME"}}}
	counts := map[string]int{}
	for _, s := range steps {
		counts[s.Action]++
		if s.DrainFrom != "" {
			s.Name += " on broker " + s.DrainFrom
		}
		r := term.Row{Cells: []string{a.files.PathOf(cfg, s.Consumer), s.Action, s.Kind, s.Name}, Style: term.Faint}
		if s.Action != "keep" {
			r.Style = term.Plain
			for _, name := range names(s.Settings) {
				r.Remark += name + "=" + s.Settings[name] + " "
			}
		}
		t.Add(r)
	}
	t.Flush()
	summary := "Created %d and kept %d"
	if dryRun {
		summary = "Dry run: would create %d and keep %d"
	}
	if counts["ensure"] > 0 {
		summary += fmt.Sprintf(", beside %d that cannot be looked up, and are made if absent", counts["ensure"])
	}
	a.out.Line(summary+".", counts["create"], counts["keep"])
	return nil
}
