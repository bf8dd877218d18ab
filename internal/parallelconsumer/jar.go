// Package parallelconsumer holds a program on Confluent's Parallel Consumer that Mulligan
// is measured against. It knows how to build the program, and nothing of the product.
package parallelconsumer

import (
	"context"
	"embed"

	"github.com/mulligan/mulligan/internal/mavenjar"
)

//go:embed peer/pom.xml peer/src
var sources embed.FS

// Jar returns the path of the program, for `java -jar`. It builds it with Maven,
// in the test cache, unless these very sources have been built before.
//
// The program's arguments are its messageBufferSize and max.poll.records. For each
// line of standard input, a trial of package bench as JSON, it prints a report.
func Jar(ctx context.Context) (string, error) {
	return mavenjar.Build(ctx, sources, "peer")
}
