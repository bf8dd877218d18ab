// Package deadletter describes a message that failed, the [Letter] with its
// failure [Record], and what an operator does with the letters in a [Store]:
// [Walk] and [Groups] look, [Redrive] and [Purge] act on a [Selection], and
// [Export] and [Import] carry them elsewhere.
//
// A redrive and a purge are each a pipeline of three stages: read the selected
// letters, act on them, and remove those that are done. A redrive's middle stage
// sends them through a [Courier], canaries first.
//
// It owns the stored formats and the rules of a change. It knows no broker's protocol.
package deadletter
