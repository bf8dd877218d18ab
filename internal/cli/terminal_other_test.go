//go:build !linux

package cli_test

import "github.com/rogpeppe/go-internal/testscript"

func (*scriptState) terminal(ts *testscript.TestScript, _ []string) {
	ts.Fatalf("a script with a terminal starts with: [!linux] skip")
}
