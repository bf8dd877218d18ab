package operatortest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each case starts with the dead letters a and b, and an edit, e, that would fail.
func TestTheLedgerFindsEachKindOfFault(t *testing.T) {
	onlyA := withPayload("a")
	didOne := change{selects: onlyA, succeeded: true, selected: 1, done: 1}
	editOfA := edit{change: didOne, original: "a", payload: "e", sent: true}
	archivedEdit := editOfA
	archivedEdit.archived = true

	for name, c := range map[string]struct {
		delivered string
		claims    claims
		after     string
		// want is empty where all is well.
		want string
	}{
		"a redrive":              {delivered: "a", claims: claims{redrives: []change{didOne}}, after: "b"},
		"a purge":                {claims: claims{purges: []change{didOne}}, after: "b"},
		"an edit in the archive": {delivered: "e", claims: claims{edits: []edit{archivedEdit}}, after: "be"},

		"a letter vanishes":               {after: "a", want: "lost: b"},
		"a purge takes another":           {claims: claims{purges: []change{didOne}}, after: "a", want: "lost: b"},
		"an edit destroys its original":   {delivered: "e", claims: claims{edits: []edit{editOfA}}, after: "be", want: "lost: a"},
		"a letter is sent twice":          {delivered: "aa", claims: claims{redrives: []change{didOne, didOne}}, after: "b", want: "doubled"},
		"a letter is sent and stays":      {delivered: "a", claims: claims{redrives: []change{didOne}}, after: "ab", want: "doubled: a"},
		"a letter is sent and edited":     {delivered: "ae", claims: claims{redrives: []change{didOne}, edits: []edit{archivedEdit}}, after: "be", want: "doubled: a"},
		"a letter is listed twice":        {after: "aab", want: "doubled: a"},
		"another's letter is handled":     {delivered: "x", after: "ab", want: "misrouted"},
		"another's letter is listed":      {after: "abx", want: "misrouted: x"},
		"a redrive takes another":         {delivered: "b", claims: claims{redrives: []change{didOne}}, after: "a", want: "not selected: b"},
		"a purge deletes nothing":         {claims: claims{purges: []change{didOne}}, after: "ab", want: "1 letters were said to be purged"},
		"a purge overlooks a letter":      {claims: claims{purges: []change{{selects: onlyA, succeeded: true}}}, after: "ab", want: "a was left"},
		"a redrive succeeds in part":      {delivered: "a", claims: claims{redrives: []change{{selects: onlyA, succeeded: true, selected: 2, done: 1}}}, after: "b", want: "1 of 2"},
		"a listing leaves out a letter":   {claims: claims{listings: []listing{{selects: everything, payloads: []string{"a"}}}}, after: "ab", want: "b was shown 0 times"},
		"a count is zero as letters wait": {claims: claims{counts: []count{{selects: everything}}}, after: "ab", want: "0 letters were counted"},
	} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			for _, payload := range []string{"a", "b"} {
				l.expect(order{payload: payload}, 1)
				l.deliver(payload)
			}
			require.NoError(t, l.audit(claims{}, lettersNamed("ab")))
			l.expect(order{payload: "e"}, always)

			for _, payload := range c.delivered {
				l.deliver(string(payload))
			}
			err := l.audit(c.claims, lettersNamed(c.after))
			if c.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}

func lettersNamed(payloads string) (letters []listed) {
	for _, payload := range payloads {
		letters = append(letters, listed{Payload: string(payload)})
	}
	return letters
}
