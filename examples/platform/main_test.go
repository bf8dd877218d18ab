package main

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBothServicesFollowTheBaseAndTheirOwnFile(t *testing.T) {
	t.Setenv("BROKER_URL", "memory://")
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		var lines []string
		require.NoError(t, run(ctx, func(line string) { lines = append(lines, line) }))
		assert.ElementsMatch(t, []string{
			"shop: charged teapot at attempt 1",
			"shop: charged lamp at attempt 1",
			"shop: charged piano at attempt 5",
			"shop: gave up on unicorn at attempt 1: POST /charges: status 400",
			"warehouse: reserved teapot",
			"warehouse: reserved piano",
			"warehouse: reserved lamp",
			"warehouse: gave up on unicorn at attempt 2: an item is not in the catalogue",
		}, lines)
	})
}
