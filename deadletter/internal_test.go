package deadletter

// Stripped lends stripped to the tests outside the package.
func (f Format) Stripped(msg Message) Message { return f.stripped(msg) }
