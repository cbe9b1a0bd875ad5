package messaging

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// request makes a call wait, and posts it.
func (f *fixture) request(principal, arguments string) *store.Request {
	f.t.Helper()
	r := &store.Request{Principal: principal, Server: "git", Tool: "push", Digest: rand.Text(), Arguments: []byte(arguments), CallDigest: rand.Text(), Expires: time.Now().Add(time.Hour)}
	must(f.t, f.options.Store.SubmitRequest(f.t.Context(), r, r.Expires))
	f.PostApprovalRequest(*r)
	f.backgroundPosts.Wait()
	return r
}

func (f *fixture) outcome(r *store.Request) store.Decision {
	f.t.Helper()
	f.backgroundPosts.Wait()
	answer, err := f.options.Store.ClaimAnswer(f.t.Context(), r)
	must(f.t, err)
	return answer.Decision
}

func TestAllowingNeedsAGrantAndDenyingNone(t *testing.T) {
	t.Parallel()
	f, local := newFixture(t, ""), registry.LocalUser()
	judge := registry.Caller{Principal: "judge", Scope: registry.Scope{Approvals: true}}
	for _, c := range []struct {
		settings      string
		caller        registry.Caller
		asker         string
		sees, allowed bool
	}{
		{"", local, "local", true, false},
		{"allow_approvals: true", local, "local", true, true},
		{"allow_approvals: true, read_only: true", local, "local", true, false},
		{"allow_approvals: true", registry.Caller{Principal: "token", Admin: true}, "local", true, false},
		{"allow_approvals: true", registry.Caller{Principal: "ci"}, "local", false, false},
		{"", judge, "local", true, true},
		{"allow_approvals: true", judge, "judge", true, false},
	} {
		f.configure(c.settings)
		r, expected := f.request(c.asker, `{"branch":"main"}`), store.Once
		listed := f.callAs(c.caller, "permissions_list_open", `{}`)
		want(t, listed, `"count":1`, r.ID, fmt.Sprintf(`"can_allow":%t`, c.allowed))
		if !regexp.MustCompile(`"created_at":"[^"]+(Z|[+-]\d\d:\d\d)"`).MatchString(listed) {
			t.Errorf("created_at has no zone in %s", listed)
		}
		answer := f.callAs(c.caller, "permissions_respond", `{"id":"`+r.ID+`","decision":"allow-once"}`)
		if !c.allowed {
			want(t, answer, "isError", "talaria approvals allow "+r.ID)
			want(t, f.callAs(c.caller, "permissions_respond", `{"id":"`+r.ID+`","decision":"deny"}`), `"resolved":true`)
			expected = store.Deny
		}
		if got := f.outcome(r); got != expected || strings.Contains(listed, "branch") != c.sees {
			t.Errorf("%+v: %q after %s", c, got, listed)
		}
	}
	want(t, f.call("permissions_respond", `{"id":"gone","decision":"deny"}`), "isError", "Approval not found: gone")
	want(t, f.call("permissions_respond", `{"id":"gone","decision":"maybe"}`), "isError", "Invalid decision: maybe")
}

func TestOnlyANamedPersonsPlainReplyInTheChatDecides(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `approvals_to: "discord:@me", read_only: true`, "DISCORD_ALLOWED_USERS=me,*")
	r := f.request("local", `{"note":"hermes-bot-token"}`)
	f.PostApprovalRequest(*r) // as the caller's retry does
	bot := batchOf("1", "77", "me", "allow "+r.ID)
	bot.Messages[0].Sender.Bot = true
	f.receive(bot)
	f.receive(batchOf("2", "77", "anyone", "allow "+r.ID))
	f.receive(batchOf("3", "78", "me", "allow "+r.ID))
	for _, text := range []string{"allow", r.ID, "don't allow " + r.ID, "allow " + r.ID + "?", f.adapter.tried()[0].Text} {
		f.receive(batchOf(text, "77", "me", text))
	}
	if got := f.outcome(r); got != "" {
		t.Fatalf("decided as %q", got)
	}
	for _, id := range []string{"4", "4", "5"} {
		f.receive(batchOf(id, "77", "me", " Always "+strings.ToUpper(r.ID)+". "))
		f.backgroundPosts.Wait()
	}
	posts := f.adapter.tried()
	if got := f.outcome(r); got != store.Always || len(posts) != 3 {
		t.Fatalf("%q after %v", got, posts)
	}
	want(t, fmt.Sprint(posts), "git:push", "REDACTED", "allow "+r.ID, "Allowed, now and later", "No call is waiting", "!hermes-bot-token")
	want(t, f.call("events_poll", `{}`), "approval_requested", `"decision":"allow-always"`)
}

func TestWhatCannotBeShownCannotBeAllowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `approvals_to: discord, allow_approvals: true`, "DISCORD_ALLOWED_USERS=me", "DISCORD_HOME_CHANNEL=1")
	r := f.request("local", `{"text":"`+strings.Repeat("a", maxListedBytes)+`"}`)
	want(t, f.adapter.tried()[0].Text, "too large", "deny "+r.ID, "!aaa")
	want(t, f.call("permissions_respond", `{"id":"`+r.ID+`","decision":"allow-once"}`), "isError", "too large")
	f.receive(batchOf("1", "1", "me", "allow "+r.ID))
	f.receive(batchOf("2", "1", "me", "deny "+r.ID))
	if got := f.outcome(r); got != store.Deny {
		t.Errorf("decided as %q", got)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	const own = "TALARIA_DISCORD_BOT_TOKEN=own "
	for _, c := range []struct{ settings, environ, problem string }{
		{`approvals_to: "discord:1"`, own + "TALARIA_DISCORD_ALLOWED_USERS=me", "!approvals_to"},
		{`approvals_to: "discord:1"`, own + "TALARIA_DISCORD_ALLOWED_USERS=*", "error no reply could be received: no user is allowed by id TALARIA_DISCORD_ALLOWED_USERS"},
		{`approvals_to: "discord:1"`, own + "TALARIA_DISCORD_ALLOWED_USERS=me TALARIA_DISCORD_ALLOWED_CHANNELS=2", "warning are ignored"},
		{`approvals_to: "discord:1"`, "DISCORD_ALLOWED_USERS=me", "error no reply could --listen TALARIA_DISCORD_BOT_TOKEN"},
		{`approvals_to: "discord:#ops"`, "", "error not the id of a chat"},
		{`approvals_to: discord`, "", "error DISCORD_HOME_CHANNEL"},
		{`approvals_to: "signal:1"`, "", "error not set up"},
		{`allowed_targets: ["*", "dicsord:1"]`, "", `warning dicsord:1 !"*"`},
		{``, "DISCORD_PROXY=user:hunter2", "warning DISCORD_PROXY !hunter2"},
	} {
		f.configure(c.settings, strings.Fields(c.environ)...)
		var report strings.Builder
		for _, p := range f.Check(t.Context()) {
			fmt.Fprintln(&report, p.Severity, p)
		}
		want(t, report.String(), strings.Fields(c.problem)...)
	}
}
