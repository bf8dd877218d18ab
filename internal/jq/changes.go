package jq

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/itchyny/gojq"
)

// Change is one difference between two JSON values. Before and After are JSON, or empty where there is no such value.
type Change struct{ Path, Before, After string }

// absent stands for a field or an element that is not there.
type absent struct{}

// Changes compares a payload with what [Expression.Transform] has made of it.
func Changes(before, after []byte) []Change {
	old, _ := decode(before)
	edited, _ := decode(after)
	return compare(nil, "", old, edited)
}

func compare(changes []Change, path string, before, after any) []Change {
	oldFields, wasObject := before.(map[string]any)
	newFields, isObject := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case wasObject && isObject:
		names := slices.AppendSeq(slices.Collect(maps.Keys(oldFields)), maps.Keys(newFields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			changes = compare(changes, path+"."+name, field(oldFields, name), field(newFields, name))
		}
	case wasList && isList:
		for i := range max(len(oldList), len(newList)) {
			changes = compare(changes, fmt.Sprintf("%s[%d]", path, i), element(oldList, i), element(newList, i))
		}
	case !reflect.DeepEqual(before, after):
		if path == "" {
			path = "."
		}
		changes = append(changes, Change{path, asJSON(before), asJSON(after)})
	}
	return changes
}

func field(fields map[string]any, name string) any {
	if value, ok := fields[name]; ok {
		return value
	}
	return absent{}
}

func element(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return absent{}
}

func asJSON(value any) string {
	if _, none := value.(absent); none {
		return ""
	}
	text, _ := gojq.Marshal(value) // it takes whatever was decoded
	return string(text)
}
