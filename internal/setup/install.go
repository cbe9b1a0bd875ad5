package setup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

// Install writes a manifest's entry, with the given values for its variables. If the entry already
// has a filter or an isolate, that is kept in place of the manifest's.
func (e *Editor) Install(m *catalog.Manifest, values map[string]string) error {
	t := m.Transport
	used := fmt.Sprint(t.Command, t.Args, t.Env, m.Auth.OAuth)
	env := map[string]string{}
	maps.Copy(env, t.Env)
	// swaps lists the references that are replaced with their values: the install folder, and the
	// variables. A secret goes to .env, and its value here is the reference to that.
	swaps := []string{"${" + catalog.InstallDir + "}", InstallDir(e.base.Home, m.Name)}
	headers := maps.Clone(t.Headers)
	for _, v := range m.Auth.Env {
		ref, value := "${"+v.Name+"}", values[v.Name]
		// A server does not inherit .env, so it gets only what its entry names.
		if _, named := env[v.Name]; !named && !strings.Contains(used, ref) && m.Registry == nil {
			env[v.Name] = ref
		}
		if value == "" {
			isUnset := func(_, text string) bool { return text == ref || m.Registry != nil && strings.Contains(text, ref) }
			maps.DeleteFunc(env, isUnset)
			maps.DeleteFunc(headers, isUnset)
		}
		if value != "" && v.IsSecret() {
			var err error
			value, err = e.storeSecret(m, v.Name, value)
			if err != nil {
				return err
			}
		}
		swaps = append(swaps, ref, value)
	}
	fill := strings.NewReplacer(swaps...).Replace
	filled := func(texts map[string]string) map[string]string {
		all := map[string]string{}
		for key, text := range texts {
			if value := fill(text); value != "" || text == "" {
				all[key] = value
			}
		}
		return all
	}

	var d Definition
	if t.Type == "stdio" {
		d.Command, d.Env = fill(t.Command), filled(env)
		for _, arg := range t.Args {
			d.Args = append(d.Args, fill(arg))
		}
	} else {
		d.URL, d.Headers = fill(t.URL), filled(headers)
		if t.SSE {
			d.Transport = config.SSE
		}
		key := catalog.KeyVariable(m.Name)
		if m.Auth.Type == "oauth" {
			d.OAuth = filled(m.Auth.OAuth)
		} else if m.Auth.Type == "api_key" && values[key] != "" {
			d.Headers = map[string]string{"Authorization": fill("Bearer ${" + key + "}")}
		}
	}
	// The manifest's texts have been checked one by one, but a reference can be put together from them.
	texts := slices.Concat([]string{d.Command, d.URL}, d.Args, slices.Collect(maps.Values(d.Env)), slices.Collect(maps.Values(d.OAuth)),
		slices.Collect(maps.Values(d.Headers)))
	if slices.ContainsFunc(texts, config.HasSourceReference) {
		return fmt.Errorf("with its values filled in, %s would use ${cmd:}, ${file:} or ${caller:}; write such a reference in the config yourself", m.Name)
	}
	if _, err := e.Define(m.Name, d); err != nil {
		return err
	}
	entry, _ := e.Server(m.Name)
	if _, chosen := entry.Get("isolate"); !chosen && m.Isolate != config.IsolateDefault {
		if err := e.SetKey(m.Name, "isolate", string(m.Isolate)); err != nil {
			return err
		}
	}
	if err := e.addOverrides(m); err != nil {
		return err
	}
	server, err := e.resolvedServer(m.Name)
	if err != nil {
		return err
	}
	switch now := e.restrictionsOf(server); {
	case now.include != nil || now.exclude != nil:
	case m.Tools.Enabled != nil:
		err = e.setFilter(m.Name, "include", m.Tools.Enabled)
	case len(m.Tools.Excluded) > 0:
		err = e.setFilter(m.Name, "exclude", m.Tools.Excluded)
	}
	if err != nil {
		return err
	}
	return e.SetKey(m.Name, "enabled", true)
}

// addOverrides writes a manifest's overrides, apart from the values that the entry has.
func (e *Editor) addOverrides(m *catalog.Manifest) error {
	for _, setting := range m.OverrideSettings() {
		if _, isSet := e.doc.Get(append(e.serversPath(m.Name), setting.Path...)...); isSet {
			continue
		}
		if err := e.set(m.Name, setting.Path, setting.Value); err != nil {
			return err
		}
	}
	return nil
}

// storeSecret writes the value of a manifest's variable to .env, and returns the reference to it. A name
// from the registry is not used as it is, because the user may have a variable of that name.
func (e *Editor) storeSecret(m *catalog.Manifest, name, value string) (reference string, err error) {
	if m.Registry != nil {
		extractor, err := e.newSecretExtractor(m.Name)
		if err != nil {
			return "", err
		}
		name = config.References(extractor.store(name, value))[0].Name
	}
	return "${" + name + "}", e.SetEnv(name, value)
}
