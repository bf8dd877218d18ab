package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mulligan/mulligan/deadletter"
)

const (
	packedAttribute = "mulligan-packed"
	packedVersion   = 1
	// noBody stands in for an empty body, which SQS refuses.
	noBody = "-"
)

// bodyEncoding says how the body stands for the payload.
type bodyEncoding string

const (
	bodyRaw    bodyEncoding = ""
	bodyBase64 bodyEncoding = "base64"
	bodyEmpty  bodyEncoding = "empty"
	bodyNull   bodyEncoding = "null"
)

// packed is the one attribute that holds all that SQS cannot carry as it is.
type packed struct {
	Version    int           `json:"v"`
	Body       bodyEncoding  `json:"body,omitempty"`
	Headers    []packedField `json:"headers,omitempty"`
	Properties []packedField `json:"properties,omitempty"`
}

type packedField struct {
	Name  jsonBytes `json:"name"`
	Type  jsonBytes `json:"type,omitempty"`
	Value jsonBytes `json:"value"`
}

func (p packed) isEmpty() bool { return p.Body == bodyRaw && len(p.Headers)+len(p.Properties) == 0 }

func (p *packed) addHeader(h deadletter.Header) {
	p.Headers = append(p.Headers, packedField{Name: jsonBytes(h.Name), Type: jsonBytes(h.Type), Value: h.Value})
}

func (p *packed) setProperties(properties map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		p.Properties = append(p.Properties, packedField{Name: jsonBytes(name), Value: jsonBytes(properties[name])})
	}
}

func (p packed) attribute() attribute {
	p.Version = packedVersion
	data, _ := json.Marshal(p) // it holds only strings and bytes
	return attribute{dataType: stringType, value: string(data)}
}

// unpack restores msg, whose payload is the body, and leaves it alone on an
// error. The error quotes nothing of the message.
func unpack(attr attribute, msg *deadletter.Message) error {
	var p packed
	if json.Unmarshal([]byte(attr.value), &p) != nil {
		return fmt.Errorf("the attribute %s is damaged: it is not the JSON that Mulligan writes", packedAttribute)
	}
	if p.Version != packedVersion {
		return fmt.Errorf("the attribute %s has version %d, and this program reads version %d", packedAttribute, p.Version, packedVersion)
	}
	payload, err := decodeBody(msg.Payload, p.Body)
	if err != nil {
		return fmt.Errorf("the body is not as the attribute %s says: %w", packedAttribute, err)
	}
	msg.Payload = payload
	for _, h := range p.Headers {
		msg.Headers = append(msg.Headers, deadletter.Header{Name: string(h.Name), Type: string(h.Type), Value: h.Value})
	}
	for _, property := range p.Properties {
		setProperty(msg, string(property.Name), string(property.Value))
	}
	return nil
}

func encodeBody(payload []byte) (string, bodyEncoding) {
	switch text := string(payload); {
	case payload == nil:
		return noBody, bodyNull
	case text == "":
		return noBody, bodyEmpty
	case isText(text):
		return text, bodyRaw
	default:
		return base64.StdEncoding.EncodeToString(payload), bodyBase64
	}
}

func decodeBody(body []byte, encoding bodyEncoding) ([]byte, error) {
	switch {
	case encoding == bodyRaw:
		return body, nil
	case encoding == bodyBase64:
		return base64.StdEncoding.AppendDecode(nil, body)
	case encoding != bodyEmpty && encoding != bodyNull:
		return nil, errors.New("its encoding is unknown")
	case string(body) != noBody:
		return nil, errors.New("it is not empty")
	case encoding == bodyEmpty:
		return []byte{}, nil
	default:
		return nil, nil
	}
}

// jsonBytes is bytes in JSON: a string if they are text, null if they are nil, and
// otherwise {"base64":"…"}.
type jsonBytes []byte

type jsonBase64 struct {
	Base64 []byte `json:"base64"`
}

func (b jsonBytes) MarshalJSON() ([]byte, error) {
	switch {
	case b == nil:
		return []byte("null"), nil
	case isText(string(b)):
		return json.Marshal(string(b))
	default:
		return json.Marshal(jsonBase64{b})
	}
}

func (b *jsonBytes) UnmarshalJSON(data []byte) error {
	var text *string
	if json.Unmarshal(data, &text) == nil {
		if text != nil {
			*b = jsonBytes(*text)
		}
		return nil
	}
	var binary jsonBase64
	if err := json.Unmarshal(data, &binary); err != nil {
		return err
	}
	*b = binary.Base64
	if *b == nil {
		return errors.New("neither text nor base64")
	}
	return nil
}
