package foreign

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDroppingJSONMembersKeepsEveryOtherByte(t *testing.T) {
	for object, want := range map[string]string{
		`{"x":1}`:                              `{}`,
		` { "x" : 1 , "a" : 1.50 } `:           ` { "a" : 1.50 } `,
		`{"x1":[1,2],"x2":"a,b","a":"\u00e9"}`: `{"a":"\u00e9"}`,
		`{"a,":{"x":1},"x":null,"b":2}`:        `{"a,":{"x":1},"b":2}`,
		"{\n  \"a\": 1,\n  \"x\": 2\n}":        "{\n  \"a\": 1\n}",
		`{}`:                                   `{}`,
		`["x",1]`:                              `["x",1]`,
		`{"x":1,"a":`:                          `{"x":1,"a":`,
	} {
		got := withoutMembers([]byte(object), func(name string) bool { return strings.HasPrefix(name, "x") })
		assert.Equal(t, want, string(got))
	}
}
