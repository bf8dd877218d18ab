package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/cli/term"
)

func (a *app) configCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "config [CONSUMER...]",
		Short: "Print the settings in force, and where each came from",
		Long: `Print the settings in force once extends, defaults and profiles are applied, each
with its file and line. Secrets are hidden. It connects to nothing, so it also
serves to check a config.`,
		Example: `  mulligan config
  mulligan config billing --base platform=../platform
  mulligan config --json | jq 'select(.key == "consumers.billing.timeout")'`,
		ValidArgsFunction: a.completeArguments,
		RunE: func(_ *cobra.Command, consumers []string) error {
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			for _, name := range consumers {
				if _, err := brokerOf(cfg, name); err != nil {
					return err
				}
			}
			settings, err := brokers.Settings(cfg, a.clientOptions()...)
			if err != nil {
				return err
			}
			settings = slices.DeleteFunc(settings, func(s brokers.Setting) bool {
				return len(consumers) > 0 && (s.Path[0] != "consumers" || !slices.Contains(consumers, s.Path[1]))
			})
			if a.json {
				return term.Objects(a.out, settingRows(settings))
			}
			a.printSettings(settings)
			return nil
		},
	}
}

type settingRow struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
}

func settingRows(settings []brokers.Setting) []settingRow {
	rows := make([]settingRow, len(settings))
	for i, s := range settings {
		rows[i] = settingRow{strings.ReplaceAll(strings.Join(s.Path, "."), ".[", "["), s.Value, s.File, s.Line}
		if text, err := strconv.Unquote(s.Value); err == nil {
			rows[i].Value = text
		}
	}
	return rows
}

// originColumn is where the comments start, unless a line is longer.
const originColumn = 48

// printSettings prints YAML, with each value's origin in a comment.
func (a *app) printSettings(settings []brokers.Setting) {
	var open []string
	for _, s := range settings {
		parents, key := s.Path[:len(s.Path)-1], s.Path[len(s.Path)-1]
		shared := 0
		for shared < min(len(open), len(parents)) && open[shared] == parents[shared] {
			shared++
		}
		for depth := shared; depth < len(parents); depth++ {
			a.out.Line("%s%s:", strings.Repeat("  ", depth), parents[depth])
		}
		open = parents

		label := key + ":"
		if strings.HasPrefix(key, "[") {
			label = "-"
		}
		origin := "default"
		if s.File != "" {
			origin = fmt.Sprintf("%s:%d", s.File, s.Line)
		}
		line := strings.Repeat("  ", len(parents)) + label + " " + s.Value
		a.out.Line("%s%s # %s", line, strings.Repeat(" ", max(originColumn-utf8.RuneCountInString(line), 0)), origin)
	}
}
