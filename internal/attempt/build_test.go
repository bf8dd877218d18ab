package attempt

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheDefaultVersionIsTheModulesOrElseTheCommit(t *testing.T) {
	commit := []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef0123"}}
	assert.Equal(t, "v1.8.2", versionOf(&debug.BuildInfo{Main: debug.Module{Version: "v1.8.2"}, Settings: commit}))
	assert.Equal(t, "0123456789ab", versionOf(&debug.BuildInfo{Main: debug.Module{Version: "(devel)"}, Settings: commit}))
	assert.Empty(t, versionOf(&debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}))
}
