package deadletter

import (
	"time"

	"github.com/go-faster/jx"
)

var recordObject = object[Record]{
	members: []member[Record]{
		always("v", integer, func(r *Record) *int { return &r.Version }),
		always("id", str, func(r *Record) *string { return &r.ID }),
		always("topic", str, func(r *Record) *string { return &r.Topic }),
		always("consumer", str, func(r *Record) *string { return &r.Consumer }),
		omitZero("reason", text[Reason](), func(r *Record) *Reason { return &r.Reason }),
		always("error", str, func(r *Record) *string { return &r.Error }),
		omitZero("error_type", str, func(r *Record) *string { return &r.ErrorType }),
		always("attempts", integer, func(r *Record) *int { return &r.Attempts }),
		always("redrives", integer, func(r *Record) *int { return &r.Redrives }),
		omitZero("history_omitted", integer, func(r *Record) *int { return &r.HistoryOmitted }),
		omitZero("origin", originObject.codec(Origin.isZero), func(r *Record) *Origin { return &r.Origin }),
		omitZero("return_to", str, func(r *Record) *string { return &r.ReturnTo }),
		omitZero("format", text[Format](), func(r *Record) *Format { return &r.Format }),
		omitZero("run", str, func(r *Record) *string { return &r.Run }),
		omitZero("probe", text[Probe](), func(r *Record) *Probe { return &r.Probe }),
		omitZero("host", str, func(r *Record) *string { return &r.Host }),
		omitZero("trace", str, func(r *Record) *string { return &r.Trace }),
		omitZero("displaced", str, func(r *Record) *string { return &r.Displaced }),
		omitZero("truncated", plain((*jx.Decoder).Bool, (*jx.Encoder).Bool), func(r *Record) *bool { return &r.Truncated }),
		omitZero("first_failed_at", stamp, func(r *Record) *time.Time { return &r.FirstFailedAt }),
		omitZero("failed_at", stamp, func(r *Record) *time.Time { return &r.FailedAt }),
		omitZero("retry_at", stamp, func(r *Record) *time.Time { return &r.RetryAt }),
		omitZero("edited_at", stamp, func(r *Record) *time.Time { return &r.EditedAt }),
		omitZero("edit_of", str, func(r *Record) *string { return &r.EditOf }),
		omitZero("imported_for", str, func(r *Record) *string { return &r.ImportedFor }),
		always("history", listOf(failureObject.codec(nil)), func(r *Record) *[]Failure { return &r.History }),
		omitZero("stack", str, func(r *Record) *string { return &r.Stack }),
	},
	unknown: func(r *Record) *fields { return &r.unknown },
}

var failureObject = object[Failure]{
	members: []member[Failure]{
		always("attempt", integer, func(f *Failure) *int { return &f.Attempt }),
		always("error", str, func(f *Failure) *string { return &f.Error }),
		omitZero("redrives", integer, func(f *Failure) *int { return &f.Redrives }),
		omitZero("at", stamp, func(f *Failure) *time.Time { return &f.At }),
	},
	unknown: func(f *Failure) *fields { return &f.unknown },
}

var originObject = object[Origin]{
	members: []member[Origin]{
		omitZero("partition", pointerTo(plain((*jx.Decoder).Int32, (*jx.Encoder).Int32)), func(o *Origin) **int32 { return &o.Partition }),
		omitZero("offset", pointerTo(plain((*jx.Decoder).Int64, (*jx.Encoder).Int64)), func(o *Origin) **int64 { return &o.Offset }),
		omitZero("exchange", str, func(o *Origin) *string { return &o.Exchange }),
		omitZero("routing_key", str, func(o *Origin) *string { return &o.RoutingKey }),
		omitZero("message_id", str, func(o *Origin) *string { return &o.MessageID }),
		omitZero("withheld", textMap, func(o *Origin) *map[string]string { return &o.Withheld }),
		omitZero("published_at", stamp, func(o *Origin) *time.Time { return &o.PublishedAt }),
	},
	unknown: func(o *Origin) *fields { return &o.unknown },
}

func (o Origin) isZero() bool {
	return o.Partition == nil && o.Offset == nil && o.Exchange == "" && o.RoutingKey == "" && o.MessageID == "" &&
		stamp.isZero(o.PublishedAt) && len(o.Withheld)+len(o.unknown) == 0
}

// MarshalJSON writes the record in full. [Record.Encode] writes it to a size limit.
func (r Record) MarshalJSON() ([]byte, error) { return recordObject.marshal(&r), nil }

// UnmarshalJSON reads a record and keeps the fields that it does not know.
func (r *Record) UnmarshalJSON(data []byte) error { return recordObject.unmarshal(data, r) }
