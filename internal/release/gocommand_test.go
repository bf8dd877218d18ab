package release

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../.."

// goCommand runs go in the module's root, and returns its standard output.
func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	out, err := Run(t.Context(), root, "go", args...)
	require.NoError(t, err)
	return string(out)
}
