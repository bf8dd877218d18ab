// Package jq applies a jq expression to a JSON payload. It is for the command line, and no service links it.
package jq

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/itchyny/gojq"
)

// TimeLimit is how long an expression may run on one payload.
const TimeLimit = time.Second

// Expression is safe for concurrent use. It can read neither files nor the environment.
type Expression struct{ code *gojq.Code }

// Compile refuses what does not parse, and a function or a variable that does not exist.
func Compile(text string) (*Expression, error) {
	query, err := gojq.Parse(text)
	if fault, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, fmt.Errorf("at character %d: %w", utf8.RuneCountInString(text[:min(fault.Offset, len(text))]), err)
	} else if err != nil {
		return nil, err
	}
	code, err := gojq.Compile(query)
	return &Expression{code}, err
}

// Transform returns the expression's one value for payload, or payload itself if that is the same.
// A number that the expression does not compute with keeps its digits.
func (e *Expression) Transform(ctx context.Context, payload []byte) ([]byte, error) {
	input, err := decode(payload)
	if err != nil {
		return nil, err
	}
	output, err := e.oneValue(ctx, input)
	if err != nil {
		return nil, err
	}
	before, _ := gojq.Marshal(input) // it takes whatever was decoded
	after, err := gojq.Marshal(output)
	if bytes.Equal(before, after) {
		return payload, nil
	}
	return after, err
}

func decode(payload []byte) (value any, _ error) {
	// Unlike encoding/json, this refuses what would be altered in silence: a repeated key, or text that is not Unicode.
	text := jsontext.Value(bytes.Clone(bytes.TrimPrefix(payload, []byte("\ufeff"))))
	if err := text.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)); err != nil {
		return nil, fmt.Errorf("the payload is not JSON: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return value, err
}

func (e *Expression) oneValue(ctx context.Context, input any) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	var values []any
	for results := e.code.RunWithContext(ctx, input); len(values) < 2; {
		value, ok := results.Next()
		if !ok {
			break
		}
		if err, failed := value.(error); failed && errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("the expression ran for over %v", TimeLimit)
		} else if failed {
			return nil, fmt.Errorf("the expression failed: %w", err)
		}
		values = append(values, value)
	}
	switch {
	case len(values) == 0:
		return nil, errors.New("the expression yields no value")
	case len(values) > 1:
		return nil, errors.New("the expression yields more than one value")
	case values[0] == nil:
		return nil, errors.New("the expression yields null, as for a field that is missing")
	case values[0] == true, values[0] == false:
		return nil, errors.New("the expression yields true or false, as with == in place of =")
	case !isFinite(values[0]):
		return nil, errors.New("the expression yields what is infinite or not a number, which JSON cannot hold")
	}
	return values[0], nil
}

// isFinite is false for what gojq would write as null, or as the largest number.
func isFinite(value any) bool {
	var parts []any
	switch v := value.(type) {
	case float64:
		return !math.IsNaN(v) && !math.IsInf(v, 0)
	case []any:
		parts = v
	case map[string]any:
		parts = slices.Collect(maps.Values(v))
	}
	return !slices.ContainsFunc(parts, func(part any) bool { return !isFinite(part) })
}
