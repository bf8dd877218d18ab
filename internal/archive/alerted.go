package archive

import "context"

// SetAlerted notes whether an alert is out for the consumer, and reports whether
// that is news. Of several processes that share the archive, one is told so.
func (s *Store) SetAlerted(ctx context.Context, alerted bool) (changed bool, err error) {
	err = s.write(ctx, func(l *ledger) error {
		rows, err := l.exec(ctx, "UPDATE mulligan_consumers SET alerted = ? WHERE name = ? AND alerted <> ?", alerted, l.consumer, alerted)
		changed = rows > 0
		return err
	})
	return changed && err == nil, err
}
