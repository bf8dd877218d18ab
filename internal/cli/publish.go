package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/cli/term"
	"github.com/mulligan/mulligan/internal/words"
)

const publishBatch, publishBatchBytes = 500, 1 << 20

// documentStart is the first line of indented JSON, or of a Markdown block.
var documentStart = regexp.MustCompile("^\\s*([[{]\\s*$|```)")

type publishCommand struct {
	*app
	topic, key string
	headers    message.Metadata

	publisher message.Publisher
	bar       *term.Progress
	batch     []*message.Message
	// firstLine is that of the batch.
	firstLine, sent int
}

func (a *app) publishCommand() *cobra.Command {
	p := &publishCommand{app: a, headers: message.Metadata{}}
	cmd := &cobra.Command{
		Use:   "publish TOPIC [FILE]",
		Short: "Send each line of a file as a message",
		Long: `Send each line of FILE, or of standard input, as the payload of one message, for
trying things out. Blank lines are left out.`,
		Example: `  mulligan publish orders orders.jsonl
  echo '{"id":17}' | mulligan publish orders --key order-17 --header tenant=acme`,
		ValidArgsFunction: a.completeTopics,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) > 2 {
				return usagef("name a topic and at most one file: mulligan publish TOPIC [FILE]")
			}
			p.topic = args[0]
			return p.run(cmd.Context(), fileArgument(args[1:]))
		},
	}
	cmd.Flags().StringVar(&p.key, "key", "", "give every message this `KEY`")
	cmd.Flags().Func("header", "give every message this `NAME=VALUE` (repeat for several)", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || isBlank(name) {
			return errors.New("write it as NAME=VALUE")
		}
		if first, repeated := p.headers[name]; repeated && first != value {
			return fmt.Errorf("the header %q takes one value, and has one already", name)
		}
		p.headers.Set(name, value)
		return nil
	})
	a.addBrokerFlags(cmd)
	return cmd
}

func (p *publishCommand) run(ctx context.Context, path string) (err error) {
	cfg, err := p.loadConfig()
	if err != nil {
		return err
	}
	broker, err := p.brokerIn(cfg)
	if err != nil {
		return err
	}
	in, err := p.openInput(ctx, path)
	if err != nil {
		return err
	}
	defer in.close()
	client, err := p.connect(ctx, cfg, broker)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	if p.publisher, err = client.Publisher(broker); err != nil {
		return err
	}

	p.bar = p.stderr.Progress("Publishing")
	err = p.sendLines(ctx, in)
	p.bar.End()
	return errors.Join(err, p.reportCount(ctx, "publish", p.sent, fmt.Sprintf("Published %s to %q.", words.Counted(p.sent, "message"), p.topic), err))
}

// brokerIn goes by the topic's consumers, where they agree.
func (p *publishCommand) brokerIn(cfg brokers.Config) (string, error) {
	readers, mayBeRead := map[string]bool{}, false
	for name, consumer := range cfg.Consumers {
		// Only the credentials tell whether a plain name and an address are one queue's.
		oneIsPlain := awsname.IsAddress(consumer.Topic) != awsname.IsAddress(p.topic)
		mayBeRead = mayBeRead || oneIsPlain && awsname.LastPart(consumer.Topic) == awsname.LastPart(p.topic)
		if awsname.Canonical(consumer.Topic, "") == awsname.Canonical(p.topic, "") {
			broker, _ := cfg.BrokerOf(name) // the config has been checked
			readers[broker] = true
		}
	}
	if len(readers) == 0 && !mayBeRead && p.target.url == "" {
		p.stderr.Warn("no consumer in the config reads %q", p.topic)
	}
	if len(readers) == 1 && p.target.broker == "" {
		return chooseBroker(cfg, names(readers)[0])
	}
	return chooseBroker(cfg, p.target.broker)
}

func (p *publishCommand) sendLines(ctx context.Context, in input) error {
	// What is in hand goes before each wait for more, so a typed line goes at once.
	var r io.Reader = readerFunc(func(into []byte) (int, error) {
		if err := p.flush(ctx); err != nil {
			return 0, err
		}
		return in.Read(into)
	})
	lines := scanLines(bufio.NewReaderSize(r, publishBatchBytes))
	line, opensDocument := 1, false
	// After a failed read, the scanner would still give the half line that it holds.
	for ; lines.Scan() && lines.Err() == nil; line++ {
		// Files that were joined keep a byte order mark each.
		payload := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))
		if len(bytes.TrimSpace(payload)) == 0 {
			continue
		}
		switch p.sent + len(p.batch) {
		case 0:
			opensDocument = documentStart.Match(payload)
		case 1:
			// A refusal would be wrong: broken payloads are what people try out.
			if opensDocument {
				p.stderr.Warn("%s looks like one document over several lines, but each line is sent as a message: jq -c writes one a line", in.name)
			}
		}
		p.add(line, payload)
		if len(p.batch) == publishBatch {
			if err := p.flush(ctx); err != nil {
				return err
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s: line %d is over the limit of 16 MiB: each line is sent as one message", in.name, line)
	case err != nil:
		return err
	}
	return p.flush(ctx)
}

func (p *publishCommand) add(line int, payload []byte) {
	msg := message.NewMessage(watermill.NewUUID(), bytes.Clone(payload))
	maps.Copy(msg.Metadata, p.headers)
	if p.key != "" {
		brokers.SetKey(msg, p.key)
	}
	if len(p.batch) == 0 {
		p.firstLine = line
	}
	p.batch = append(p.batch, msg)
}

func (p *publishCommand) flush(ctx context.Context) error {
	if len(p.batch) == 0 || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := p.publisher.Publish(p.topic, p.batch...); err != nil {
		return fmt.Errorf("%w\nsome of the %s from line %d on may have been sent, and none after those", err, words.Counted(len(p.batch), "message"), p.firstLine)
	}
	p.sent, p.batch = p.sent+len(p.batch), nil
	if p.sent >= publishBatch { // a bar would overwrite lines that are being typed
		p.bar.Update(p.sent, 0)
	}
	return nil
}
