package retry

import "errors"

// Classifier marks errors that come from other packages: it returns its
// argument wrapped in a mark such as [Permanent], or else unchanged.
type Classifier func(error) error

// Classify applies c to an error that carries no mark yet. A classifier cannot
// turn a failure into a success: where it returns nil, err stands.
func (c Classifier) Classify(err error) error {
	if err == nil || saysWhen(err) || ProfileOf(err) != "" {
		return err
	}
	if marked := c(err); marked != nil {
		return marked
	}
	return err
}

// PermanentIf returns a [Classifier] that marks as permanent every error that
// matches one of targets by [errors.Is].
func PermanentIf(targets ...error) Classifier {
	return func(err error) error {
		for _, target := range targets {
			if errors.Is(err, target) {
				return Permanent(err)
			}
		}
		return err
	}
}
