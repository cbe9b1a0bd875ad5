package config

import (
	"fmt"
	"slices"
	"strings"
)

// This file makes the notes about restrictions that apply less widely than a user might think.

// noteLostRestrictions names the restrictions of a general server that the project's server of the
// same name lacks.
func (p *projectReader) noteLostRestrictions(general, own *Server) {
	var lost []string
	lacks := func(restriction string, isLost bool) {
		if isLost {
			lost = append(lost, restriction)
		}
	}
	before, after := general.Tools, own.Tools
	lacks("enabled: false", general.Off != nil && general.Off.Kind == OffDisabled)
	lacks("tools.include", before.HasInclude && (!after.HasInclude || !coversAll(before.Include, after.Include)))
	if after.HasInclude {
		lacks("tools.exclude", !before.HasInclude && slices.ContainsFunc(after.Include, func(included Pattern) bool {
			return slices.ContainsFunc(before.Exclude, func(excluded Pattern) bool { return excluded.Match(included.Text) || included.Match(excluded.Text) })
		}))
	} else {
		lacks("tools.exclude", !before.HasInclude && !coversAll(after.Exclude, before.Exclude))
	}
	lacks("tools.resources: false", !before.Resources && after.Resources)
	lacks("tools.prompts: false", !before.Prompts && after.Prompts)
	lacks("approve", !coversAll(own.Approve, general.Approve))
	lacks("trust: untrusted", general.Untrusted && !own.Untrusted)
	lacks("overrides", slices.ContainsFunc(general.Overrides, func(o Override) bool {
		return !slices.ContainsFunc(own.Overrides, func(other Override) bool { return other.Match(o.Text) })
	}))
	lacks("results", own.Results.stricter(general.Results) != own.Results)
	lacks("labels", general.Labels&^own.Labels != 0)
	lacks("sandbox", own.Connection.Transport == Stdio && !own.Connection.Sandbox.Within(general.Connection.Sandbox))
	lacks("scan: "+string(general.Scan), isWeaker(own.Scan, general.Scan, ScanOff, ScanWarn, ScanBlock))
	lacks("pin: "+string(general.Pin), isWeaker(own.Pin, general.Pin, PinOff, PinWarn, PinHold))
	lacks("isolate: "+string(general.Isolate), isWeaker(own.Isolate, general.Isolate, IsolateCaller, IsolateClient))
	lacks("sampling: false", !general.Connection.Sampling && own.Connection.Sampling)
	lacks("elicitation: false", !general.Connection.Elicitation && own.Connection.Elicitation)
	if lost != nil && own.Off == nil {
		s := p.newSectionReader(own.Name)
		s.report(Note, own.Line, fmt.Sprintf("it replaces the general server on %s, and lacks its %s", p.cfg.describeLine(general.Line, own.Line), strings.Join(lost, ", ")),
			"repeat those that should apply here too")
		s.publish("")
	}
}

// coversAll reports whether each of the entries is matched by one of the patterns.
func coversAll(patterns, entries []Pattern) bool {
	for _, entry := range entries {
		if !slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Match(entry.Text) }) {
			return false
		}
	}
	return true
}

// isWeaker reports whether a comes before b in order. A value that is not in order comes first.
func isWeaker[T comparable](a, b T, order ...T) bool {
	return slices.Index(order, a) < slices.Index(order, b)
}

// HermesNotes returns a note for each restriction that Hermes ignores when it starts the servers of
// this config itself.
func (c *Config) HermesNotes() []Problem {
	var notes []Problem
	for _, server := range c.Servers {
		note := func(project string, line int, restriction string) {
			file, line := c.Locate(line)
			message := fmt.Sprintf("server %q: %s does not bind Hermes, which starts the general server itself", server.Name, restriction)
			notes = append(notes, Problem{
				Severity: Note, File: file, Line: line, Server: server.Name, Project: project, Message: projectPrefix(project) + message,
				Hint: "for Hermes too, restrict it with tools, enabled or trust under the top-level mcp_servers",
			})
		}
		if general := c.GeneralServer(server.Name); general != nil && general.Off == nil {
			if server.Project != "" {
				note(c.Project, server.Line, "the project's replacement")
			}
			if server.NotChosenLine != 0 {
				note(c.Project, server.NotChosenLine, "its absence from toolsets")
			}
			if server.Narrowing != nil {
				note(c.Project, server.Narrowing.Line, "the project's entry")
			}
			if len(general.Approve) > 0 {
				note("", general.Approve[0].Line, "approve")
			}
			if len(general.Overrides) > 0 {
				note("", general.Overrides[0].Line, "overrides")
			}
			if general.Results != (Results{}) {
				note("", general.Line, "results")
			}
			if general.Labels != 0 {
				note("", general.Line, "labels")
			}
			if general.Connection.Sandbox.On {
				note("", general.Line, "sandbox")
			}
			if general.Pin == PinHold {
				note("", general.Line, "pin: hold")
			}
		}
	}
	return notes
}
