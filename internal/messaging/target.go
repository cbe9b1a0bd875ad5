package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// maxCandidates is the number of possible matches that an error lists.
const maxCandidates = 20

// splitTarget splits a target such as "discord:#general" into the platform's name, in lower case,
// and the reference to a chat. A reference is an id, a name, or empty for the home channel.
func splitTarget(target string) (name, reference string) {
	name, reference, _ = strings.Cut(target, ":")
	return strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(reference)
}

// orHome returns reference, or the home channel if reference is empty.
func (a *account) orHome(reference string) (string, error) {
	if reference == "" {
		reference, _ = a.homeChannel()
		if reference == "" {
			return "", fmt.Errorf("%s has no home channel; set %s, or name a chat, as in %[1]s:ID", a.kind.Name, a.variables.FullName(a.variable("HOME_CHANNEL")))
		}
	}
	return reference, nil
}

// destination resolves a reference to a chat, and fails unless that chat may be written to.
// sourceErrors says which sources of chats could not be read.
func (b *Bridge) destination(ctx context.Context, a *account, reference string) (to channel, sourceErrors []error, err error) {
	reference, err = a.orHome(reference)
	if err != nil {
		return to, nil, err
	}
	d := b.directory(ctx, a.kind.Name)
	// Try with ever fresher lists of the platform's channels. An id is first tried with no list at
	// all (an age of 0), since it may be known already. A name always needs the list, because it
	// may be ambiguous on the platform.
	ages := []time.Duration{channelCacheTTL, channelRefetchInterval}
	if _, direct := a.Parse(reference); direct {
		ages = slices.Insert(ages, 0, 0)
	}
	for _, maxAge := range ages {
		if maxAge > 0 {
			d.addPlatformChannels(ctx, maxAge)
		}
		var c *channel
		c, err = d.resolve(a, reference)
		if err != nil {
			continue
		}
		if b.writableFilter(d)(c) {
			return *c, d.sourceErrors, nil
		}
		if b.settings().HasAllowedTargets {
			err = fmt.Errorf("nothing was sent: %s is not in talaria.messaging.allowed_targets", c.target())
		} else {
			err = fmt.Errorf("nothing was sent: %s is not a home channel, a known conversation or a listed channel; "+
				"see channels_list, or ask the user to add it to talaria.messaging.allowed_targets", c.target())
		}
	}
	return to, nil, errors.New(strings.Join(append([]string{err.Error()}, b.warnings(d.sourceErrors...)...), ". Also: "))
}

// resolve finds the chat for an id or a complete name. An id need not be in the directory. Part of
// a name is never enough, since it could select the wrong chat; partial matches are only suggested
// in the error.
func (d *directory) resolve(a *account, reference string) (*channel, error) {
	if address, direct := a.Parse(reference); direct {
		c := &channel{platform: a.kind.Name, Chat: platform.Chat{Address: address}}
		if known := d.byTarget[c.target()]; known != nil {
			return known, nil
		}
		if parent := d.byTarget[c.platform+":"+c.Chat.Chat]; parent != nil {
			c.Type, c.Name, c.Guild = parent.Type, parent.Name, parent.Guild
		}
		return c, nil
	}
	var exact, partial []*channel
	wanted := foldName(reference)
	for _, c := range d.channels {
		if c.platform != a.kind.Name {
			continue
		}
		switch {
		case slices.ContainsFunc(c.names, func(name string) bool {
			return wanted == foldName(name) || c.Guild != "" && wanted == foldName(c.Guild+"/"+foldName(name))
		}):
			exact = append(exact, c)
		case slices.ContainsFunc(c.names, func(name string) bool { return strings.Contains(foldName(name), wanted) }):
			partial = append(partial, c)
		}
	}
	// A thread can have the same name as its chat, which must not make that name ambiguous.
	exact = slices.DeleteFunc(slices.Clone(exact), func(c *channel) bool {
		return c.Thread != "" && slices.Contains(exact, d.byTarget[c.platform+":"+c.Chat.Chat])
	})
	switch {
	case len(exact) == 1:
		return exact[0], nil
	case len(exact) > 1:
		return nil, fmt.Errorf("'%.200s' is ambiguous on %s; use one of: %s", reference, a.kind.Name, formatCandidates(exact))
	case len(partial) > 0:
		return nil, fmt.Errorf("Could not resolve '%.200s' on %s; did you mean: %s", reference, a.kind.Name, formatCandidates(partial)) //nolint:staticcheck // Hermes's words
	}
	return nil, fmt.Errorf("Could not resolve '%.200s' on %s; channels_list shows the targets", reference, a.kind.Name) //nolint:staticcheck // Hermes's words
}

// foldName normalizes a name for comparison: it ignores case, and the # in "#channel" and
// "guild/#channel".
func foldName(name string) string {
	return strings.ToLower(strings.Replace(strings.TrimPrefix(strings.TrimSpace(name), "#"), "/#", "/", 1))
}

// formatCandidates sorts channels and lists them for an error message.
func formatCandidates(channels []*channel) string {
	slices.SortFunc(channels, func(x, y *channel) int { return strings.Compare(x.target(), y.target()) })
	var lines []string
	for _, c := range channels[:min(len(channels), maxCandidates)] {
		lines = append(lines, fmt.Sprintf("%s (%s)", c.target(), strings.TrimPrefix(c.Guild+"/"+cmp.Or(c.alias, c.Name), "/")))
	}
	if more := len(channels) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, ", ")
}

// writableFilter returns a function that reports whether a chat may be written to. If
// allowed_targets is set, only the chats that it names or matches may be; otherwise every chat in d
// may be. Allowing a chat also allows its threads.
func (b *Bridge) writableFilter(d *directory) func(*channel) bool {
	settings := b.settings()
	allowed := d.byTarget
	var globs []config.Pattern
	if settings.HasAllowedTargets {
		allowed = map[string]*channel{}
	}
	for _, entry := range settings.AllowedTargets {
		name, reference := splitTarget(entry.Text)
		if isGlob(entry.Text) {
			globs = append(globs, config.Pattern{Text: strings.TrimSuffix(name+":"+reference, ":")})
		} else if a := d.accounts[name]; a != nil {
			reference, _ = a.orHome(reference)
			if c, err := d.resolve(a, reference); reference != "" && err == nil {
				allowed[c.target()] = c
			}
		}
	}
	return func(c *channel) bool {
		return slices.ContainsFunc([]string{c.target(), c.platform + ":" + c.Chat.Chat}, func(target string) bool {
			return allowed[target] != nil || slices.ContainsFunc(globs, func(p config.Pattern) bool { return p.Match(target) })
		})
	}
}

func isGlob(text string) bool { return strings.ContainsAny(text, "*?[") }
