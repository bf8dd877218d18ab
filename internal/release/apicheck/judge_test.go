package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhichChangesAreAllowed(t *testing.T) {
	const (
		module = "example.com/shop"
		manual = "Drain it first. `driver.Operator` is in `brokers/driver`.\n\n```go\nclient, err := brokers.Open(ctx)\ndefer client.Close()\n```\n"

		lockAdded    = "./brokers/driver.Operator.Lock: added"
		openRemoved  = "./brokers.Open: removed"
		closeRemoved = "./brokers.(*Client).Close: removed"
		driverGone   = "package example.com/shop/brokers/driver: removed"
	)
	for name, c := range map[string]struct {
		line, changelog string
		allowed         bool
	}{
		"a function in the manual":        {line: openRemoved},
		"a method called in an example":   {line: closeRemoved},
		"a method of a type in a table":   {line: lockAdded},
		"a method that a type inherits":   {line: "./brokers.inner.Close, method set of *Client: removed"},
		"a method of a generic type":      {line: "./brokers.(*Pool[K, V]).Close: removed"},
		"a type as a whole":               {line: "./brokers/driver.Operator: no longer implements ./brokers/driver.Closer"},
		"a package in the manual":         {line: driverGone},
		"a name that is not shown":        {line: "./brokers.Route.Rungs: changed from int to []time.Duration", allowed: true},
		"a name that is only a word":      {line: "./brokers.Drain: removed", allowed: true},
		"a part of a name that is shown":  {line: "./brokers.Op: removed", allowed: true},
		"a package that is not shown":     {line: "package example.com/shop/brokers/nats: removed", allowed: true},
		"named with its package":          {openRemoved, "`brokers.Open(ctx)` is gone.", true},
		"named by its type":               {lockAdded, "`driver.Operator` has grown.", true},
		"named by its type and method":    {lockAdded, "Add `Operator.Lock`.", true},
		"named in full":                   {lockAdded, "Add `driver.Operator.Lock`.", true},
		"named with a pointer receiver":   {closeRemoved, "`(*Client).Close` is gone.", true},
		"a package named by its path":     {driverGone, "`brokers/driver` is gone.", true},
		"named in prose alone":            {openRemoved, "brokers.Open is gone.", false},
		"named with no type":              {closeRemoved, "`Close` is gone.", false},
		"another package's name":          {openRemoved, "`archive.Open` is gone.", false},
		"a longer name":                   {openRemoved, "`brokers.OpenAll` is new.", false},
		"another method of the same type": {closeRemoved, "`brokers.Client.Stats` is new.", false},
		"only a name in the package":      {driverGone, "`driver.Operator` has grown.", false},
	} {
		t.Run(name, func(t *testing.T) {
			parsed, err := parseChange(module, "- "+c.line)
			require.NoError(t, err)
			err = judge([]change{parsed}, manual, c.changelog, io.Discard)
			if c.allowed {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.line)
			}
		})
	}
}

func TestALineThatCannotBeReadFailsTheCheck(t *testing.T) {
	_, err := parseChange("example.com/shop", "! second, different message for obj")
	assert.ErrorContains(t, err, "second, different message")
}
