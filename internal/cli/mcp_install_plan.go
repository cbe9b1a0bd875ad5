package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
)

// An installPlan lists everything that installing a manifest would run, contact or read. The
// person sees it before consenting.
type installPlan struct {
	Name        string             `json:"name"`
	Description string             `json:"description"`
	Source      string             `json:"source,omitempty"`
	Manifest    string             `json:"manifest,omitempty"`
	Registry    *catalog.Origin    `json:"registry,omitempty"`
	Headers     map[string]string  `json:"headers,omitempty"`
	Folder      string             `json:"folder,omitempty"`
	Builds      []string           `json:"builds,omitempty"`
	Connects    string             `json:"connects,omitempty"`
	Runs        string             `json:"runs,omitempty"`
	Env         map[string]string  `json:"env,omitempty"`
	Needs       []neededVariable   `json:"needs,omitempty"`
	Include     []string           `json:"include,omitempty"`
	Exclude     []string           `json:"exclude,omitempty"`
	Isolate     config.Isolation   `json:"isolate,omitempty"`
	Labels      []string           `json:"suggested_labels,omitempty"`
	Sandbox     *config.RawSandbox `json:"sandbox,omitempty"`
	Overrides   []catalog.Setting  `json:"overrides,omitempty"`
	Replaces    bool               `json:"replaces"`
}

// A neededVariable is a variable that a manifest asks for. Set says whether it has a value
// already.
type neededVariable struct {
	Name     string `json:"name"`
	Prompt   string `json:"prompt,omitempty"`
	Default  string `json:"default,omitempty"`
	Required bool   `json:"required"`
	Secret   bool   `json:"secret"`
	Set      bool   `json:"set"`
}

func planInstall(cfg *config.Config, m *catalog.Manifest) installPlan {
	plan := installPlan{
		Name: m.Name, Description: m.Description, Source: m.Source, Manifest: m.File, Registry: m.Registry, Overrides: m.OverrideSettings(),
		Include: m.Tools.Enabled, Exclude: m.Tools.Excluded, Isolate: m.Isolate, Sandbox: m.Sandbox, Labels: m.Labels, Replaces: cfg.Server(m.Name) != nil,
	}
	if m.Install != nil {
		plan.Folder = setup.InstallDir(cfg.Home, m.Name)
	}
	for _, step := range setup.BuildSteps(m.Install) {
		plan.Builds = append(plan.Builds, setup.CommandLine(step...))
	}
	if t := m.Transport; t.Type == "http" {
		plan.Connects, plan.Headers = t.URL, t.Headers
	} else {
		plan.Runs, plan.Env = setup.CommandLine(append([]string{t.Command}, t.Args...)...), t.Env
	}
	for _, v := range m.Auth.Env {
		needed := neededVariable{Name: v.Name, Prompt: v.Prompt, Required: v.IsRequired(), Secret: v.IsSecret(), Set: m.ExistingValue(cfg, v) != ""}
		if !v.IsSecret() {
			needed.Default = v.Default
		}
		plan.Needs = append(plan.Needs, needed)
	}
	return plan
}

func (c *cli) printPlan(plan installPlan) {
	c.printf("%s: %s", plan.Name, redact.OneLine(plan.Description, 0))
	if origin := plan.Registry; origin != nil {
		c.printField("registry", origin.Name+" "+origin.Version+", which nobody has reviewed")
		c.printField("publisher", origin.Publisher)
		if origin.Deprecated {
			c.printField("status", "deprecated")
		}
		for _, argument := range origin.Omitted {
			c.printField("omits", argument+" (the publisher's argument for the launcher)")
		}
	}
	c.printField("source", plan.Source)
	c.printField("manifest", plan.Manifest)
	c.printField("folder", plan.Folder)
	for _, step := range plan.Builds {
		c.printField("builds", step)
	}
	c.printField("connects", plan.Connects)
	c.printField("runs", plan.Runs)
	for _, name := range slices.Sorted(maps.Keys(plan.Env)) {
		c.printField("env", name+"="+plan.Env[name])
	}
	for _, name := range slices.Sorted(maps.Keys(plan.Headers)) {
		c.printField("header", name+": "+plan.Headers[name])
	}
	for _, v := range plan.Needs {
		text := v.Name
		if v.Default != "" {
			text += " [" + v.Default + "]"
		}
		if !v.Required {
			text += " (optional)"
		}
		if v.Secret && v.Set {
			text += " (set already)"
		}
		c.printField("needs", strings.TrimSuffix(text+": "+v.Prompt, ": "))
	}
	c.printField("tools on", strings.Join(plan.Include, ", "))
	c.printField("tools off", strings.Join(plan.Exclude, ", "))
	for _, setting := range plan.Overrides {
		c.printField("override", fmt.Sprintf("%s: %q", strings.Join(setting.Path[1:], "."), setting.Value))
	}
	c.printField("isolate", string(plan.Isolate))
	if plan.Labels != nil {
		c.printField("labels", strings.Join(plan.Labels, ", ")+" (suggested)")
	}
	c.printField("sandbox", plan.Sandbox.String())
	if plan.Replaces {
		c.printField("replaces", "the command, arguments and variables of the server of this name, and its pins and approvals if the command line differs; "+
			"its filter, rules, isolate and sandbox stay")
		if strings.HasPrefix(plan.Runs, "npx ") || strings.HasPrefix(plan.Runs, "uvx ") {
			c.printField("note", "to change only its version, run: talaria mcp update "+plan.Name)
		}
	}
}
