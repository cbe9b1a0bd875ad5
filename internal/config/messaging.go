package config

import (
	"slices"
	"strings"
)

const (
	messagingKeys = "allowed_targets read_only approvals_to allow_approvals"
	platformNames = "telegram discord slack whatsapp whatsapp_cloud signal matrix"
)

// Messaging holds the talaria.messaging block, and the settings from Hermes's platforms block.
type Messaging struct {
	// Off says which mistake stops messaging; empty when none does.
	Off string
	// HasAllowedTargets distinguishes "allowed_targets: []", which allows no chat, from a missing
	// list.
	HasAllowedTargets bool
	AllowedTargets    []Pattern
	ReadOnly          bool    // the tools can't send messages or approve calls
	AllowApprovals    bool    // local callers may approve waiting calls through the tools
	ApprovalsTo       Pattern // the chat to which waiting calls are posted
	// Disabled lists the platforms that have enabled: false in Hermes's block.
	Disabled []string

	variables environment // the platforms block, converted to the equivalent environment variables
}

// PlatformVariable is like [Config.Getenv], but falls back on the equivalent setting in Hermes's
// platforms block.
func (c *Config) PlatformVariable(name string) string {
	if value := c.Getenv(name); strings.TrimSpace(value) != "" {
		return value
	}
	return c.Messaging.variables.get(name)
}

// readMessaging reads talaria.messaging. Every key there is a restriction, so any error turns
// messaging off.
func (l *loader) readMessaging(root, talaria field) {
	s := l.newSectionReader("")
	m := &l.cfg.Messaging
	blocks := talaria.all("messaging")
	if talaria.kind != null && talaria.kind != mapping || len(blocks) > 1 {
		m.Off = "the talaria block can't be read; run talaria check"
	} else if len(blocks) == 1 {
		blocks[0].path = "talaria.messaging"
		keys := s.block(blocks[0], Error, messagingKeys)
		m.HasAllowedTargets = keys["allowed_targets"].kind != null
		m.AllowedTargets = s.names(keys["allowed_targets"])
		// An invalid read_only counts as true, and a missing one as false.
		m.ReadOnly = s.boolean(keys["read_only"], Error, true) && keys["read_only"].kind != null
		m.AllowApprovals = s.boolean(keys["allow_approvals"], Error, false)
		target, _ := s.text(keys["approvals_to"], Error, "one target, such as telegram:123456")
		m.ApprovalsTo = Pattern{Text: strings.TrimSpace(target), Line: keys["approvals_to"].line}
	}
	for _, f := range misplacedMessagingKeys(root, talaria) {
		s.report(Error, f.line, printableKey(f.key)+" is misspelt or mis-indented", "messaging settings belong under talaria.messaging")
	}
	if p := s.firstError(); p != nil {
		m.Off = p.reason()
	}
	s.publish("messaging stays off")
	l.readPlatforms(root)
}

// misplacedMessagingKeys returns the keys outside talaria.messaging that are, or contain, messaging
// settings.
func misplacedMessagingKeys(root, talaria field) (misplaced []field) {
	for _, f := range talaria.children {
		if f.key != "messaging" && hasMessagingSetting(f) {
			misplaced = append(misplaced, f)
		}
	}
	for _, f := range slices.Concat(root.children, root.find("mcp_servers", "talaria")) {
		looksLikeTalaria := Suggest(f.key, strings.Fields("talaria messaging "+messagingKeys)) != ""
		if looksLikeTalaria && !f.anchored && !isServer(f) && hasMessagingSetting(f) &&
			!slices.ContainsFunc(root.all("talaria"), func(block field) bool { return block.line == f.line }) {
			misplaced = append(misplaced, f)
		}
	}
	return misplaced
}

// hasMessagingSetting reports whether f is, or contains, a key that resembles one of
// talaria.messaging.
func hasMessagingSetting(f field) bool {
	if f.key == "oidc" {
		return slices.ContainsFunc(f.children, hasMessagingSettingBesideRoles)
	}
	// Hermes has a block named approvals, which Suggest would take for a misspelt approvals_to.
	hermes := f.key == "approvals" && (f.kind == mapping || f.kind == null)
	return !hermes && Suggest(f.key, strings.Fields(messagingKeys)) != "" || slices.ContainsFunc(f.children, hasMessagingSetting)
}

// hasMessagingSettingBesideRoles is like hasMessagingSetting for a key of the oidc block. It skips the roles,
// which have a read_only key of their own.
func hasMessagingSettingBesideRoles(f field) bool {
	f.children = slices.DeleteFunc(slices.Clone(f.children), func(entry field) bool {
		return entry.has("toolsets", "tools") || inWordList(f.key, "groups scopes") && entry.has("read_only") && entry.key != "messaging"
	})
	return hasMessagingSetting(f)
}

// readPlatforms converts Hermes's platforms block to variables, and records every platform's
// credentials as secrets. Problems in the block are not published, because Hermes reports them.
func (l *loader) readPlatforms(root field) {
	m := &l.cfg.Messaging
	quiet := l.newSectionReader("")
	m.variables = environment{}
	for name := range strings.FieldsSeq(platformNames) {
		prefix := strings.ToUpper(name) + "_"
		for _, block := range root.find("platforms", name) {
			set := func(variable string, path ...string) {
				for _, f := range block.find(path...) {
					if text, ok := quiet.text(f, Warning, "text"); ok {
						m.variables[prefix+variable] = text
					}
				}
			}
			set("HOME_CHANNEL", "home_channel", "chat_id")
			set("HOME_CHANNEL_NAME", "home_channel", "name")
			set("BRIDGE_PORT", "extra", "bridge_port")
			for _, enabled := range block.all("enabled") {
				if !quiet.boolean(enabled, Warning, false) {
					m.Disabled = append(m.Disabled, name)
					continue
				}
				m.variables[prefix+"ENABLED"] = "true"
				set("BOT_TOKEN", "token")
				set("ACCESS_TOKEN", "token")
				for _, key := range []string{"http_url", "account", "homeserver"} {
					set(strings.ToUpper(key), "extra", key)
				}
			}
		}
	}
	for _, env := range []environment{l.cfg.environ, l.cfg.dotenv, m.variables} {
		for name, value := range env {
			if first, _, _ := strings.Cut(strings.TrimPrefix(name, "TALARIA_"), "_"); inWordList(strings.ToLower(first), platformNames) {
				l.secrets.addNamed(name, value)
			}
		}
	}
}
