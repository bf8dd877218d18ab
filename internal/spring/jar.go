// Package spring holds a Spring Boot program that Mulligan is tested beside and
// measured against. It knows how to build the program, and nothing of the product.
package spring

import (
	"context"
	"embed"

	"github.com/mulligan/mulligan/internal/mavenjar"
)

//go:embed neighbour/pom.xml neighbour/src
var sources embed.FS

// Jar returns the path of the program, for `java -jar`. It builds it with Maven,
// in the test cache, unless these very sources have been built before.
//
// The program has the profiles "shop" and "bench". Their settings are in
// neighbour/src/main/resources, and are given as --NAME=VALUE.
func Jar(ctx context.Context) (string, error) {
	return mavenjar.Build(ctx, sources, "neighbour")
}
