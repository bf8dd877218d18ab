package deadletter

import (
	"errors"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/mulligan/mulligan/internal/jsonobject"
)

var recordObject = jsonobject.Object[Record]{
	Members: []jsonobject.Member[Record]{
		jsonobject.Always("v", jsonobject.Int, func(r *Record) *int { return &r.Version }),
		jsonobject.Always("id", jsonobject.String, func(r *Record) *string { return &r.ID }),
		jsonobject.Always("topic", jsonobject.String, func(r *Record) *string { return &r.Topic }),
		jsonobject.Always("consumer", jsonobject.String, func(r *Record) *string { return &r.Consumer }),
		jsonobject.OmitZero("reason", jsonobject.Text[Reason](), func(r *Record) *Reason { return &r.Reason }),
		jsonobject.Always("error", jsonobject.String, func(r *Record) *string { return &r.Error }),
		jsonobject.OmitZero("error_type", jsonobject.String, func(r *Record) *string { return &r.ErrorType }),
		jsonobject.Always("attempts", jsonobject.Int, func(r *Record) *int { return &r.Attempts }),
		jsonobject.Always("redrives", jsonobject.Int, func(r *Record) *int { return &r.Redrives }),
		jsonobject.OmitZero("tally", tallyObject.Codec(Tally.isZero), func(r *Record) *Tally { return &r.Tally }),
		jsonobject.OmitZero("history_omitted", jsonobject.Int, func(r *Record) *int { return &r.HistoryOmitted }),
		jsonobject.OmitZero("origin", originObject.Codec(Origin.isZero), func(r *Record) *Origin { return &r.Origin }),
		jsonobject.OmitZero("return_to", jsonobject.String, func(r *Record) *string { return &r.ReturnTo }),
		jsonobject.OmitZero("format", jsonobject.Text[Format](), func(r *Record) *Format { return &r.Format }),
		jsonobject.OmitZero("run", jsonobject.String, func(r *Record) *string { return &r.Run }),
		jsonobject.OmitZero("probe", jsonobject.Text[Probe](), func(r *Record) *Probe { return &r.Probe }),
		jsonobject.OmitZero("host", jsonobject.String, func(r *Record) *string { return &r.Host }),
		jsonobject.OmitZero("version", jsonobject.String, func(r *Record) *string { return &r.Build }),
		jsonobject.OmitZero("trace", jsonobject.String, func(r *Record) *string { return &r.Trace }),
		jsonobject.OmitZero("displaced", jsonobject.String, func(r *Record) *string { return &r.Displaced }),
		jsonobject.OmitZero("truncated", jsonobject.Bool, func(r *Record) *bool { return &r.Truncated }),
		jsonobject.OmitZero("first_failed_at", jsonobject.Time, func(r *Record) *time.Time { return &r.FirstFailedAt }),
		jsonobject.OmitZero("failed_at", jsonobject.Time, func(r *Record) *time.Time { return &r.FailedAt }),
		jsonobject.OmitZero("retry_at", jsonobject.Time, func(r *Record) *time.Time { return &r.RetryAt }),
		jsonobject.OmitZero("edited_at", jsonobject.Time, func(r *Record) *time.Time { return &r.EditedAt }),
		jsonobject.OmitZero("edit_of", jsonobject.String, func(r *Record) *string { return &r.EditOf }),
		jsonobject.OmitZero("imported_for", jsonobject.String, func(r *Record) *string { return &r.ImportedFor }),
		jsonobject.Always("history", jsonobject.ListOf(failureObject.Codec(nil)), func(r *Record) *[]Failure { return &r.History }),
		jsonobject.OmitZero("stack", jsonobject.String, func(r *Record) *string { return &r.Stack }),
	},
	Unknown: func(r *Record) *jsonobject.Fields { return &r.unknown },
}

var failureObject = jsonobject.Object[Failure]{
	Members: []jsonobject.Member[Failure]{
		jsonobject.Always("attempt", jsonobject.Int, func(f *Failure) *int { return &f.Attempt }),
		jsonobject.Always("error", jsonobject.String, func(f *Failure) *string { return &f.Error }),
		jsonobject.OmitZero("redrives", jsonobject.Int, func(f *Failure) *int { return &f.Redrives }),
		jsonobject.OmitZero("profile", jsonobject.String, func(f *Failure) *string { return &f.Profile }),
		jsonobject.OmitZero("at", jsonobject.Time, func(f *Failure) *time.Time { return &f.At }),
	},
	Unknown: func(f *Failure) *jsonobject.Fields { return &f.unknown },
}

var tallyObject = jsonobject.Object[Tally]{
	Members: []jsonobject.Member[Tally]{
		jsonobject.Always("round", jsonobject.Int, func(t *Tally) *int { return &t.Round }),
		jsonobject.OmitZero("by_profile", jsonobject.MapOf(jsonobject.Int), func(t *Tally) *map[string]int { return &t.ByProfile }),
		jsonobject.OmitZero("since", jsonobject.Time, func(t *Tally) *time.Time { return &t.Since }),
		jsonobject.OmitZero("deferred_since", jsonobject.Time, func(t *Tally) *time.Time { return &t.DeferredSince }),
	},
	Unknown: func(t *Tally) *jsonobject.Fields { return &t.unknown },
}

func (t Tally) isZero() bool {
	return jsonobject.Time.IsZero(t.Since) && jsonobject.Time.IsZero(t.DeferredSince) && len(t.ByProfile)+len(t.unknown) == 0
}

var originObject = jsonobject.Object[Origin]{
	Members: []jsonobject.Member[Origin]{
		jsonobject.OmitZero("partition", jsonobject.PointerTo(jsonobject.Int32), func(o *Origin) **int32 { return &o.Partition }),
		jsonobject.OmitZero("offset", jsonobject.PointerTo(jsonobject.Int64), func(o *Origin) **int64 { return &o.Offset }),
		jsonobject.OmitZero("exchange", jsonobject.String, func(o *Origin) *string { return &o.Exchange }),
		jsonobject.OmitZero("routing_key", jsonobject.String, func(o *Origin) *string { return &o.RoutingKey }),
		jsonobject.OmitZero("message_id", jsonobject.String, func(o *Origin) *string { return &o.MessageID }),
		jsonobject.OmitZero("withheld", jsonobject.TextMap, func(o *Origin) *map[string]string { return &o.Withheld }),
		jsonobject.OmitZero("published_at", jsonobject.Time, func(o *Origin) *time.Time { return &o.PublishedAt }),
	},
	Unknown: func(o *Origin) *jsonobject.Fields { return &o.unknown },
}

func (o Origin) isZero() bool {
	return o.Partition == nil && o.Offset == nil && o.Exchange == "" && o.RoutingKey == "" && o.MessageID == "" &&
		jsonobject.Time.IsZero(o.PublishedAt) && len(o.Withheld)+len(o.unknown) == 0
}

// MarshalJSON writes the record in full. [Record.Encode] writes it to a size limit.
func (r Record) MarshalJSON() ([]byte, error) { return recordObject.Marshal(&r), nil }

// UnmarshalJSON reads a record and keeps the fields that it does not know.
func (r *Record) UnmarshalJSON(data []byte) error { return recordObject.Unmarshal(data, r) }

// MarshalJSON writes the record's fields at the top level, with key, headers
// and payload beside them. Bytes are a string where they are UTF-8 text, and
// {"base64": "…"} where they are not.
func (l Letter) MarshalJSON() ([]byte, error) { return letterObject.Marshal(&l), nil }

// UnmarshalJSON reads what [Letter.MarshalJSON] writes.
func (l *Letter) UnmarshalJSON(data []byte) error {
	*l = Letter{}
	err := letterObject.Unmarshal(data, l)
	if len(l.Headers) == 0 {
		l.Headers = nil
	}
	return err
}

var letterObject = jsonobject.Object[Letter]{
	Members: append(jsonobject.Embed(recordObject, func(l *Letter) *Record { return &l.Record }),
		jsonobject.Always("key", blob[[]byte](), func(l *Letter) *[]byte { return &l.Key }),
		jsonobject.Always("headers", jsonobject.ListOf(headerObject.Codec(nil)), func(l *Letter) *[]Header { return &l.Headers }),
		jsonobject.OmitZero("properties", jsonobject.TextMap, func(l *Letter) *map[string]string { return &l.Properties }),
		jsonobject.Always("payload", blob[[]byte](), func(l *Letter) *[]byte { return &l.Payload }),
	),
	Unknown: func(l *Letter) *jsonobject.Fields { return &l.unknown },
}

var headerObject = jsonobject.Object[Header]{Members: []jsonobject.Member[Header]{
	jsonobject.Always("name", blob[string](), func(h *Header) *string { return &h.Name }),
	jsonobject.OmitZero("type", jsonobject.String, func(h *Header) *string { return &h.Type }),
	jsonobject.Always("value", blob[[]byte](), func(h *Header) *[]byte { return &h.Value }),
}}

// blob is bytes that stay readable when they are text. Nil is null.
func blob[B string | []byte]() jsonobject.Codec[B] {
	return jsonobject.Codec[B]{
		Read:  func(d *jx.Decoder) (B, error) { data, err := readBlob(d); return B(data), err },
		Write: func(e *jx.Encoder, b B) { writeBlob(e, []byte(b)) },
	}
}

func writeBlob(e *jx.Encoder, data []byte) {
	switch {
	case data == nil:
		e.Null()
	case utf8.Valid(data):
		e.ByteStr(data)
	default:
		e.Obj(func(e *jx.Encoder) { e.Field("base64", func(e *jx.Encoder) { e.Base64(data) }) })
	}
}

func readBlob(d *jx.Decoder) (data []byte, err error) {
	if d.Next() == jx.String {
		return d.StrAppend([]byte{})
	}
	err = d.Obj(func(d *jx.Decoder, name string) (err error) {
		if name != "base64" || d.Next() != jx.String {
			return d.Skip()
		}
		data, err = d.Base64Append([]byte{})
		return err
	})
	if err != nil || data == nil {
		return nil, errors.New(`a key, header or payload must be a string, null or {"base64": "…"}`)
	}
	return data, nil
}
