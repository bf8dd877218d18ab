package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCureNamesTheConfigOutsideQuotations(t *testing.T) {
	for _, c := range []struct{ cure, path, want string }{
		{"run: mulligan provision", "", "run: mulligan provision"},
		{"mulligan provision && aws sqs", "a/b.yaml", "mulligan provision --config a/b.yaml && aws sqs"},
		{"the queue's gone: mulligan provision", "Jo's $1.yaml", `the queue's gone: mulligan provision --config 'Jo'\''s $1.yaml'`},
		{`rm 'a'\''s mulligan provision' && mulligan provision`, "c", `rm 'a'\''s mulligan provision' && mulligan provision --config c`},
		{`narrow "mulligan provision"`, "c", `narrow "mulligan provision"`},
	} {
		assert.Equal(t, c.want, withConfig(c.cure, c.path))
	}
}
