package app

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// parentsEnvPrefix starts the environment entry in which child processes inherit the [parentConfigs].
const parentsEnvPrefix = "TALARIA_PARENTS="

// parentConfigs identifies the configs of the Talaria processes that are ancestors of this one. It
// detects a Talaria that starts itself in a way that the config does not show, such as through
// a shell script.
type parentConfigs []string

func parentConfigsOf(environ []string) parentConfigs {
	for _, pair := range environ {
		if value, ok := strings.CutPrefix(pair, parentsEnvPrefix); ok && value != "" {
			return strings.Split(value, ",")
		}
	}
	return nil
}

func (l parentConfigs) includes(cfg *config.Config) bool { return slices.Contains(l, configID(cfg)) }

// childEnv returns the environment entry that the servers of cfg inherit: these ids and that of
// cfg.
func (l parentConfigs) childEnv(cfg *config.Config) string {
	return parentsEnvPrefix + strings.Join(append(slices.Clip(l), configID(cfg)), ",")
}

// configID returns a short id of the config's path, with symbolic links resolved.
func configID(cfg *config.Config) string {
	path, err := filepath.EvalSymlinks(cfg.Path)
	if err != nil {
		path = cfg.Path
	}
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:6])
}
