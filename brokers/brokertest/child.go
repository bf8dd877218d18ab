package brokertest

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"
)

// A child process learns its part from these variables.
const (
	roleVariable  = "MULLIGAN_BROKERTEST_ROLE"
	urlVariable   = "MULLIGAN_BROKERTEST_URL"
	topicVariable = "MULLIGAN_BROKERTEST_TOPIC"
	// eventsDescriptor is the first of a command's ExtraFiles.
	eventsDescriptor = 3
)

// role is a part of a test that is played in a process of its own.
type role struct {
	scenario *scenario
	name     string
}

// role declares a part for a child process. The child runs the same test from
// its start, so the test must do nothing but edit the config before it has
// declared all its roles. In the child, role calls play and never returns; what
// happens there appears in the parent's journal.
func (s *scenario) role(name string, play func()) role {
	if os.Getenv(roleVariable) == name {
		s.fixture.Broker.URL, s.topic = os.Getenv(urlVariable), os.Getenv(topicVariable)
		parent := json.NewEncoder(os.NewFile(eventsDescriptor, "events"))
		s.forward = func(e event) { _ = parent.Encode(e) } // it fails only once the parent is gone
		play()
		// Standard input ends with the parent, so no child is left behind.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}
	return role{scenario: s, name: name}
}

// child is a running process that plays a role.
type child struct {
	process *os.Process
	// gone is closed once the process has ended and all its events are in the journal.
	gone chan struct{}
}

// spawn starts a child, which is killed at the end of the test at the latest.
func (r role) spawn() *child {
	s := r.scenario
	s.Helper()
	binary, err := os.Executable()
	require.NoError(s, err)
	fromChild, toParent, err := os.Pipe()
	require.NoError(s, err)
	defer toParent.Close()

	cmd := exec.Command(binary, "-test.run="+patternFor(s.Name()))
	cmd.Env = append(os.Environ(), roleVariable+"="+r.name, urlVariable+"="+s.fixture.Broker.URL, topicVariable+"="+s.topic)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = s.journal, s.journal, []*os.File{toParent}
	_, err = cmd.StdinPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())

	c := &child{process: cmd.Process, gone: make(chan struct{})}
	go func() {
		defer close(c.gone)
		defer fromChild.Close()
		for decoder := json.NewDecoder(fromChild); ; {
			var e event
			if decoder.Decode(&e) != nil {
				break
			}
			s.add(e)
		}
		_ = cmd.Wait() // a child never ends well
		s.fixture.DropCopies()
		s.add(event{Kind: died, Text: "the child " + r.name + " ended: " + cmd.ProcessState.String()})
	}()
	s.Cleanup(c.kill)
	return c
}

// kill sends SIGKILL, and waits for the process to end.
func (c *child) kill() {
	_ = c.process.Kill() // it may have ended already
	<-c.gone
}

// patternFor returns the -test.run pattern that selects one test alone.
func patternFor(test string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(test), "/", "$/^") + "$"
}
