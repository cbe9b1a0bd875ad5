package app

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// lineageVariable starts the environment entry in which child processes inherit the [lineage].
const lineageVariable = "TALARIA_PARENTS="

// A lineage identifies the configs of the Talaria processes that are ancestors of this one. It
// detects a Talaria that starts itself in a way that the config does not show, such as through
// a shell script.
type lineage []string

func lineageOf(environ []string) lineage {
	for _, pair := range environ {
		if value, ok := strings.CutPrefix(pair, lineageVariable); ok && value != "" {
			return strings.Split(value, ",")
		}
	}
	return nil
}

func (l lineage) includes(cfg *config.Config) bool { return slices.Contains(l, markOf(cfg)) }

// with returns the environment entry that the servers of cfg inherit: these ids and that of
// cfg.
func (l lineage) with(cfg *config.Config) string {
	return lineageVariable + strings.Join(append(slices.Clip(l), markOf(cfg)), ",")
}

// markOf returns a short id of the config's path, with symbolic links resolved.
func markOf(cfg *config.Config) string {
	path, err := filepath.EvalSymlinks(cfg.Path)
	if err != nil {
		path = cfg.Path
	}
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:6])
}
