package config

import (
	"slices"
	"strings"
)

const (
	messagingKeys = "allowed_targets read_only approvals_to allow_approvals"
	platformNames = "telegram discord slack whatsapp whatsapp_cloud signal matrix"
)

// Messaging is the talaria.messaging block, and what Hermes's platforms block adds.
type Messaging struct {
	// Off says which mistake stops messaging; empty when none does.
	Off string
	// HasAllowedTargets tells "allowed_targets: []", which admits nothing, from no list.
	HasAllowedTargets bool
	AllowedTargets    []Pattern
	ReadOnly          bool
	AllowApprovals    bool
	ApprovalsTo       Pattern
	// Disabled are the platforms that Hermes has enabled: false for.
	Disabled []string

	variables environment // the platforms block, as the variables that it stands for
}

// PlatformVariable is [Config.Getenv], falling back on Hermes's platforms block.
func (c *Config) PlatformVariable(name string) string {
	if value := c.Getenv(name); strings.TrimSpace(value) != "" {
		return value
	}
	return c.Messaging.variables.get(name)
}

// readMessaging stops messaging for any mistake, since each key restricts it.
func (l *loader) readMessaging(root, talaria field) {
	s, m := l.newSectionReader(""), &l.cfg.Messaging
	blocks := talaria.all("messaging")
	if talaria.kind != null && talaria.kind != mapping || len(blocks) > 1 {
		m.Off = "the talaria block can't be read; run talaria check"
	} else if len(blocks) == 1 {
		blocks[0].path = "talaria.messaging"
		keys := s.block(blocks[0], Error, messagingKeys)
		m.HasAllowedTargets, m.AllowedTargets = keys["allowed_targets"].kind != null, s.names(keys["allowed_targets"])
		m.ReadOnly, m.AllowApprovals = s.boolean(keys["read_only"], Error, true) && keys["read_only"].kind != null, s.boolean(keys["allow_approvals"], Error, false)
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

// misplacedMessagingKeys finds, outside talaria.messaging, what was meant to be in it.
func misplacedMessagingKeys(root, talaria field) (lost []field) {
	for _, f := range talaria.children {
		if f.key != "messaging" && hasMessagingSetting(f) {
			lost = append(lost, f)
		}
	}
	for _, f := range slices.Concat(root.children, root.find("mcp_servers", "talaria")) {
		ours := Suggest(f.key, strings.Fields("talaria messaging "+messagingKeys)) != ""
		if ours && !f.anchored && !isServer(f) && hasMessagingSetting(f) &&
			!slices.ContainsFunc(root.all("talaria"), func(block field) bool { return block.line == f.line }) {
			lost = append(lost, f)
		}
	}
	return lost
}

func hasMessagingSetting(f field) bool {
	// Hermes has a section named approvals, which is two slips from approvals_to.
	hermes := f.key == "approvals" && (f.kind == mapping || f.kind == null)
	return !hermes && Suggest(f.key, strings.Fields(messagingKeys)) != "" || slices.ContainsFunc(f.children, hasMessagingSetting)
}

// readPlatforms reads Hermes's block. Its mistakes are Hermes's to report.
func (l *loader) readPlatforms(root field) {
	m, quiet := &l.cfg.Messaging, l.newSectionReader("")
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
