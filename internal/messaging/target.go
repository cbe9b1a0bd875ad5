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

// maxCandidates is how many chats an error lists.
const maxCandidates = 20

func splitTarget(target string) (name, reference string) {
	name, reference, _ = strings.Cut(target, ":")
	return strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(reference)
}

// orHome puts the home channel in place of an empty reference.
func (a *account) orHome(reference string) (string, error) {
	if reference == "" {
		reference, _ = a.homeChannel()
		if reference == "" {
			return "", fmt.Errorf("%s has no home channel; set %s, or name a chat, as in %[1]s:ID", a.kind.Name, a.variables.FullName(a.variable("HOME_CHANNEL")))
		}
	}
	return reference, nil
}

// destination returns the chat that a reference means, if it may be written to,
// and what could not be consulted.
func (b *Bridge) destination(ctx context.Context, a *account, reference string) (to channel, troubles []error, err error) {
	if reference, err = a.orHome(reference); err != nil {
		return to, nil, err
	}
	d := b.directory(ctx, a.kind.Name)
	// An id that is known needs no word from the platform. A name does: it may be ambiguous there.
	ages := []time.Duration{channelCacheTTL, channelRefetchInterval}
	if _, direct := a.Parse(reference); direct {
		ages = slices.Insert(ages, 0, 0)
	}
	for _, maxAge := range ages {
		if maxAge > 0 {
			d.addPlatformChannels(ctx, maxAge)
		}
		var c *channel
		if c, err = d.resolve(a, reference); err != nil {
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

// resolve reads an id or a whole name. A part of a name is never enough, since it could pick the wrong chat.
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
	var whole, partial []*channel
	wanted := foldName(reference)
	for _, c := range d.channels {
		if c.platform != a.kind.Name {
			continue
		}
		switch {
		case slices.ContainsFunc(c.names, func(name string) bool {
			return wanted == foldName(name) || c.Guild != "" && wanted == foldName(c.Guild+"/"+foldName(name))
		}):
			whole = append(whole, c)
		case slices.ContainsFunc(c.names, func(name string) bool { return strings.Contains(foldName(name), wanted) }):
			partial = append(partial, c)
		}
	}
	// Threads bear the name of their chat, which must not make it ambiguous.
	whole = slices.DeleteFunc(slices.Clone(whole), func(c *channel) bool {
		return c.Thread != "" && slices.Contains(whole, d.byTarget[c.platform+":"+c.Chat.Chat])
	})
	switch {
	case len(whole) == 1:
		return whole[0], nil
	case len(whole) > 1:
		return nil, fmt.Errorf("'%.200s' is ambiguous on %s; use one of: %s", reference, a.kind.Name, formatCandidates(whole))
	case len(partial) > 0:
		return nil, fmt.Errorf("Could not resolve '%.200s' on %s; did you mean: %s", reference, a.kind.Name, formatCandidates(partial)) //nolint:staticcheck // Hermes's words
	}
	return nil, fmt.Errorf("Could not resolve '%.200s' on %s; channels_list shows the targets", reference, a.kind.Name) //nolint:staticcheck // Hermes's words
}

func foldName(name string) string {
	return strings.ToLower(strings.Replace(strings.TrimPrefix(strings.TrimSpace(name), "#"), "/#", "/", 1))
}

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

// writableFilter returns the test of where may be written. What holds for a chat holds for its threads.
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
