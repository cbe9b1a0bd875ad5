package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// flagInHelp matches a flag's line in a help text. Its groups are the shorthand,
// the name, and the placeholder of the value.
var flagInHelp = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)(?: (\S.*?))?  `)

// listCommands lists each command with its aliases and flags, from the help texts.
func listCommands(t *testing.T) []string {
	h := newHome(t)
	var lines []string
	flagTypes := map[string]string{} // by the flag's help, so that a shared flag is tried once
	var visit func(words []string)
	visit = func(words []string) {
		command := strings.Join(append([]string{"talaria"}, words...), " ")
		lines = append(lines, command)
		help := h.run(slices.Concat(words, []string{"--help"})...).want(0).stdout
		for _, line := range helpSection(help, "Aliases:") {
			for _, alias := range strings.Split(line, ", ")[1:] {
				lines = append(lines, command+" has the alias "+alias)
			}
		}
		for _, line := range slices.Concat(helpSection(help, "Flags:"), helpSection(help, "Global Flags:")) {
			match := flagInHelp.FindStringSubmatch(line)
			if match == nil {
				continue // The line continues a description.
			}
			shorthand, name, placeholder := match[1], match[2], match[3]
			key := strings.Join(strings.Fields(line), " ")
			if placeholder == "" {
				flagTypes[key] = "switch"
			} else if flagTypes[key] == "" {
				flagTypes[key] = flagValueType(h, words, name)
			}
			lines = append(lines, command+" "+name+" "+flagTypes[key])
			if shorthand != "" {
				lines = append(lines, command+" "+name+" has the shorthand "+shorthand)
			}
		}
		for _, line := range commandsInHelp(help) {
			visit(slices.Concat(words, strings.Fields(line)[:1]))
		}
	}
	visit(nil)
	return lines
}

// helpSection returns the lines between a heading and the next empty line.
func helpSection(help, heading string) []string {
	_, rest, found := strings.Cut(help, "\n"+heading+"\n")
	if !found {
		return nil
	}
	section, _, _ := strings.Cut(rest, "\n\n")
	return strings.Split(strings.TrimSuffix(section, "\n"), "\n")
}

// commandsInHelp returns the lines that list subcommands, under whichever headings they are.
func commandsInHelp(help string) (lines []string) {
	_, rest, _ := strings.Cut(help, "\nUsage:\n")
	for heading := range strings.SplitSeq(rest, "\n") {
		isHeading := strings.HasSuffix(heading, ":") && !strings.HasPrefix(heading, " ")
		if isHeading && !slices.Contains([]string{"Aliases:", "Examples:", "Flags:", "Global Flags:"}, heading) {
			lines = append(lines, helpSection(rest, heading)...)
		}
	}
	return lines
}

// flagValueType finds a flag's type by trying values, because the help names a
// placeholder in its place. With --help, the command parses its flags and does not run.
func flagValueType(h *home, command []string, flag string) string {
	examples := []struct{ typeName, value string }{
		{"text", "word"}, {"number", "1.5"}, {"integer", "1"}, {"duration", "1h"}, {"choice with json", "json"}, {"choice with cli", "cli"},
	}
	for _, example := range examples {
		if h.run(slices.Concat(command, []string{flag + "=" + example.value, "--help"})...).status == 0 {
			return example.typeName
		}
	}
	return "other"
}
