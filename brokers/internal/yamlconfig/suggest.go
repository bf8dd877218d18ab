package yamlconfig

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest offers the candidate that was probably meant, or else lists them
// all. A candidate may be a path, of which the last part is compared.
func Suggest(typed string, candidates []string) string {
	best, bestDistance := "", min(len(typed)/3+1, 4)
	for _, candidate := range candidates {
		name := candidate[strings.LastIndex(candidate, ".")+1:]
		// The distance takes time in proportion to the product of the lengths.
		if len(typed) > 2*len(name) {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(typed), name); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	switch {
	case best != "":
		return "did you mean " + best + "?"
	case len(candidates) == 0:
		return "there are none"
	default:
		return "known: " + strings.Join(candidates, ", ")
	}
}
