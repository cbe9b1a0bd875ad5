package messaging

import (
	"testing"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

func withChannels(t *testing.T, settings string) *fixture {
	f := newFixture(t, settings, "DISCORD_HOME_CHANNEL=1", "DISCORD_ALLOWED_USERS=me")
	f.adapter.channels = []platform.Chat{chatNamed("10", "general", "Work"), chatNamed("11", "General", "Play"), chatNamed("12", "releases", "Work")}
	f.write("channel_directory.json", `{"platforms": {"discord": [{"id": "20", "name": "old"}, {"id": "20:5", "name": "old"}], "email": [{"id": "a@b", "name": "mail"}]}}`)
	f.write("channel_aliases.json", `{"discord": {"12": "Ship"}}`)
	f.receive(batchOf("m1", "30", "me", "hello"))
	f.receive(batchOf("m2", "31", "stranger", "hello"))
	return f
}

func TestTargets(t *testing.T) {
	t.Parallel()
	f := withChannels(t, "")
	for target, parts := range map[string][]string{
		"Discord":                {`"success":true`, `"chat_id":"1"`, "home channel"},
		"discord:10":             {`"success":true`, `"chat_id":"10"`},
		"discord:10:99":          {`"success":true`, `"thread_id":"99"`},
		"discord: #RELEASES":     {`"success":true`, `"chat_id":"12"`},
		"discord:ship":           {`"success":true`, `"chat_id":"12"`},
		"discord:play/#general":  {`"success":true`, `"chat_id":"11"`},
		"discord:old":            {`"success":true`, `"chat_id":"20"`, "!thread_id"},
		"discord:room30":         {`"success":true`, `"session_key":"talaria:main:discord:group:30"`},
		"discord:general":        {"isError", "ambiguous", "discord:10 (Work/general), discord:11 (Play/General)"},
		"discord:rel":            {"isError", "Could not resolve 'rel' on discord", "discord:12"},
		"discord:31":             {"isError", "not a home channel, a known conversation or a listed channel"},
		"telegram:1":             {"isError", "set TELEGRAM_BOT_TOKEN"},
		"carrier-pigeon:general": {"isError", "Unknown platform: carrier-pigeon"},
	} {
		want(t, f.sendTo(target, "hi"), parts...)
	}
	if n := len(f.adapter.tried()); n != 8 {
		t.Errorf("%d messages went out", n)
	}
	want(t, f.call("channels_list", `{}`), `"count":9`, `"target":"discord:12","platform":"discord","name":"Ship"`, `"writable":true`, `"email:a@b"`, `"writable":false`)
	want(t, f.call("channels_list", `{"platform":"EMAIL"}`), `"count":1`)
}

func TestSettingsLimitWhereMayBeWritten(t *testing.T) {
	t.Parallel()
	f := withChannels(t, "")
	for settings, writable := range map[string]map[string]bool{
		`allowed_targets: ["*"]`:                           {"discord:999": true},
		`allowed_targets: []`:                              {"discord": false, "discord:10": false},
		`allowed_targets: [discord]`:                       {"discord:1": true, "discord:10": false},
		`allowed_targets: ["Discord:1?"]`:                  {"discord:releases": true, "discord": false, "discord:30": false},
		`allowed_targets: ["discord:10", "discord:20:5"]`:  {"discord:10:4": true, "discord:100": false, "discord:20:5": true, "discord:20": false},
		`allowed_targets: ["discord:#releases"]`:           {"discord:12": true, "discord:10": false},
		`allowed_targets: ["discord:general", "signal:*"]`: {"discord:10": false, "discord:11": false},
		`allowed_targets: ["*"], read_only: true`:          {"discord": false},
		`allowed_target: ["*"]`:                            {"discord": false},
	} {
		f.configure(settings, "DISCORD_HOME_CHANNEL=1")
		for target, ok := range writable {
			before := len(f.adapter.tried())
			result := f.sendTo(target, "hi")
			if (len(f.adapter.tried()) > before) != ok {
				t.Errorf("%s, to %s: %s", settings, target, result)
			}
		}
	}
}
