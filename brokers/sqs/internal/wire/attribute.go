package wire

import (
	"cmp"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/mulligan/mulligan/deadletter"
)

const (
	// typePrefix and an attribute's DataType make a header's Type.
	typePrefix = "sqs:"
	stringType = "String"
	// maxLabel is the longest name or DataType.
	maxLabel = 256
)

var (
	attributeName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	reservedName  = regexp.MustCompile(`^(?i:aws|amazon)\.`)
	number        = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
)

// attribute is one message attribute. The value of a Binary one is its bytes.
type attribute struct{ dataType, value string }

// kind is the type without its custom label: Number for Number.float.
func (a attribute) kind() string {
	kind, _, _ := strings.Cut(a.dataType, ".")
	return kind
}

// split returns the value in the one field that the SDK wants it in.
func (a attribute) split() (text *string, binary []byte) {
	if a.kind() == "Binary" {
		return nil, []byte(a.value)
	}
	return &a.value, nil
}

func (a attribute) header(name string) deadletter.Header {
	h := deadletter.Header{Name: name, Value: []byte(a.value)}
	if a.dataType != stringType {
		h.Type = typePrefix + a.dataType
	}
	return h
}

func attributeOf(h deadletter.Header) attribute {
	return attribute{dataType: cmp.Or(strings.TrimPrefix(h.Type, typePrefix), stringType), value: string(h.Value)}
}

// canBeAttribute reports whether SQS would take h and give it back the same.
func canBeAttribute(h deadletter.Header) bool {
	a := attributeOf(h)
	switch {
	case h.Name == packedAttribute:
		// Only one that decode could not read has a type, and goes on as it came.
		if h.Type != typePrefix+a.dataType {
			return false
		}
	case h.Type != a.header(h.Name).Type:
		return false
	case len(h.Name) > maxLabel || !attributeName.MatchString(h.Name) || reservedName.MatchString(h.Name):
		return false
	}
	if a.value == "" || len(a.dataType) > maxLabel || !isText(a.dataType) {
		return false
	}
	switch a.kind() {
	case stringType:
		return isText(a.value)
	case "Number":
		return number.MatchString(a.value)
	default:
		return a.kind() == "Binary"
	}
}

// isText reports whether s has only the characters that SQS allows: those of XML.
func isText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
	})
}
