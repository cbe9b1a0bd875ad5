package setup

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

// This file reads and writes an entry's sandbox.

// Sandbox returns the sandbox of a server's entry as it is written, or nil if it has none.
func (e *Editor) Sandbox(server string) *config.RawSandbox {
	e.decodeBlock(e.serversPath(server, "sandbox")...)
	value, isSet := e.doc.Get(e.serversPath(server, "sandbox")...)
	if on, isBool := config.ParseBool(e.base.Expand(yamledit.Text(value))); !isSet || isBool && !on {
		return nil
	}
	block, _ := value.(yamledit.Map)
	texts := func(key string) (all []string) {
		list, _ := block.Get(key)
		for _, item := range yamledit.Items(list) {
			if text := yamledit.Text(item); key != "network" || text != "none" {
				all = append(all, text)
			}
		}
		return all
	}
	return &config.RawSandbox{Read: texts("read"), Write: texts("write"), Network: texts("network")}
}

// HasSandboxKey reports whether the user or the administrator has set a server's sandbox, even to false.
func (e *Editor) HasSandboxKey(server string) bool {
	_, isSet := e.doc.Get(e.serversPath(server, "sandbox")...)
	return isSet || e.checkManagedKey(server, "sandbox") != nil
}

// SetSandbox writes a server's sandbox, or removes it if sandbox is nil.
func (e *Editor) SetSandbox(server string, sandbox *config.RawSandbox) error {
	if sandbox == nil {
		if err := e.checkManagedKey(server, "sandbox"); err != nil {
			return err
		}
		return e.editServer(server, func() error { return e.doc.Delete(e.serversPath(server, "sandbox")) })
	}
	var block yamledit.Map
	if len(sandbox.Read) > 0 {
		block = block.With("read", sandbox.Read)
	}
	if len(sandbox.Write) > 0 {
		block = block.With("write", sandbox.Write)
	}
	if sandbox.AllowsAllHosts() {
		block = block.With("network", "all")
	} else if len(sandbox.Network) > 0 {
		block = block.With("network", sandbox.Network)
	}
	if block == nil {
		return e.SetKey(server, "sandbox", true)
	}
	return e.SetKey(server, "sandbox", block)
}

// narrowSandbox returns a sandbox that lets a server write and reach only what both do. Either may be nil.
// The folders to read stay those of own, because other clients' sandboxes allow all reading.
func narrowSandbox(own, other *config.RawSandbox) *config.RawSandbox {
	if own == nil || other == nil {
		return cmp.Or(own, other)
	}
	common := func(a, b []string) []string {
		return slices.DeleteFunc(slices.Clone(a), func(item string) bool { return !slices.Contains(b, item) })
	}
	both := &config.RawSandbox{Read: own.Read, Write: common(own.Write, other.Write), Network: common(own.Network, other.Network)}
	if own.AllowsAllHosts() {
		both.Network = other.Network
	} else if other.AllowsAllHosts() {
		both.Network = own.Network
	}
	return both
}

// ManifestSandbox returns a manifest's sandbox with the given values for its variables, or nil if it has
// none. A secret is never filled in.
func ManifestSandbox(home config.Home, m *catalog.Manifest, values map[string]string) *config.RawSandbox {
	if m.Sandbox == nil {
		return nil
	}
	swaps := []string{"${" + catalog.InstallDir + "}", InstallDir(home, m.Name)}
	for _, v := range m.Auth.Env {
		if !v.IsSecret() {
			swaps = append(swaps, "${"+v.Name+"}", values[v.Name])
		}
	}
	fill := func(texts []string) (filled []string) {
		for _, text := range texts {
			text = strings.NewReplacer(swaps...).Replace(text)
			if file, isFolderOf := strings.CutSuffix(text, "/.."); isFolderOf && file != "" {
				text = filepath.Dir(file)
			}
			if text != "" {
				filled = append(filled, text)
			}
		}
		return filled
	}
	return &config.RawSandbox{Read: fill(m.Sandbox.Read), Write: fill(m.Sandbox.Write), Network: fill(m.Sandbox.Network)}
}
