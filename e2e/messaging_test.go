package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/messaging/telegram/telegramtest"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

const (
	receiving  = "msg=listening platform=telegram"
	standingBy = "another process receives"
	annsChat   = `"session_key":"talaria:main:telegram:dm:42"`
)

// withTelegram gives the home a bot that accepts messages from user 42. Its variables get the prefix.
func (h *home) withTelegram(prefix string) *telegramtest.Server {
	bot := telegramtest.New(h.t)
	bot.AddChat(telegramtest.Chat(42))
	h.write(".env", prefix+strings.Join(append(bot.Env(), "TELEGRAM_ALLOWED_USERS=42", "TELEGRAM_HOME_CHANNEL=42"), "\n"+prefix))
	return bot
}

func (h *home) bridge(flags ...string) *client {
	h.t.Helper()
	return h.start(append([]string{"mcp", "serve"}, flags...)...).connect(overStdio)
}

func (c *client) json(tool, arguments string) value {
	c.t.Helper()
	return value(c.call(tool, arguments).wantText())
}

// awaitPost waits for the bot's nth post, counted from 1, and returns its text.
func awaitPost(t *testing.T, bot *telegramtest.Server, n int) string {
	t.Helper()
	eventually(t, fmt.Sprint("post ", n), func() bool { return len(bot.Sent()) >= n })
	return bot.Sent()[n-1].Text
}

func TestChatsAreOfferedAndReceivedOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("a", mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo"}})))
	bot := h.withTelegram("")
	plain := h.connect(overStdio, "-t", "all")
	plain.wantTools("mcp_a_echo")
	wantLacks(t, plain.handshake.str("instructions"), "chat messages")
	reader := h.bridge()
	wantContains(t, reader.handshake.str("instructions"), "chat messages")
	reader.wantTools("conversations_list", "conversation_get", "messages_read", "attachments_fetch", "events_poll", "events_wait",
		"messages_send", "channels_list", "permissions_list_open", "permissions_respond")
	waiting := reader.startCall("events_wait", `{"timeout_ms":300000}`)
	bot.Say(7, 7, "from a stranger")
	bot.Say(42, 42, "hello")
	wantEqual(t, "conversations", reader.json("conversations_list", `{}`).str("count"), "0")
	wantEqual(t, "polls without --listen", bot.Polls(), 0)

	listener := h.bridge("--listen")
	waiting.await().wantText(`"cursor":1`, annsChat, `"content":"hello"`)
	listener.awaitLog("add the id to TELEGRAM_ALLOWED_USERS", "id=7")
	wantLacks(t, listener.log(), "from a stranger", telegramtest.Token)
	reader.call("messages_send", `{"target":"telegram:7","message":"hi"}`).wantFailure("nothing was sent")
	reader.call("messages_send", `{"target":"telegram:user 42","message":"hi"}`).wantText(annsChat)
	wantEqual(t, "roles", fmt.Sprint(reader.json("messages_read", "{"+annsChat+"}").at("messages").each("role")), "[user assistant]")
}

func TestAListenerFollowsItsVariables(t *testing.T) {
	t.Parallel()
	h, bot := newHome(t), telegramtest.New(t)
	c := h.bridge("--listen")
	c.awaitLog("nothing to listen to")
	h.write(".env", strings.Join(bot.Env(), "\n"))
	h.run("reload").want(0)
	bot.Say(42, 42, "too early")
	c.awaitLog("no sender is allowed", "TELEGRAM_ALLOWED_USERS", "ignored a message")

	h.write(".env", strings.Join(append(bot.Env(), "TELEGRAM_ALLOWED_USERS=42"), "\n"))
	h.run("reload").want(0)
	bot.Say(42, 42, "heard")
	c.call("events_wait", `{}`).wantText(`"content":"heard"`)

	h.withTelegram("TALARIA_").Say(42, 42, "by the other bot")
	h.run("reload").want(0)
	c.call("events_wait", `{"after_cursor":1}`).wantText("by the other bot")
}

func TestKillingTheListenerLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	const rounds, burst = 3, 250
	h := newHome(t)
	bot := h.withTelegram("")
	var written, read []string
	cursor := "0"
	listener := h.bridge("--listen")
	listener.awaitLog(receiving)
	for range rounds {
		heir := h.bridge("--listen")
		heir.awaitLog(standingBy)
		// The poll that would confirm a stored batch fails, so the next process is given that batch again.
		bot.Fail("getUpdates", telegramtest.Disconnect)
		for range burst {
			written = append(written, fmt.Sprint("message ", len(written)))
			bot.Say(42, 42, written[len(written)-1])
		}
		listener.call("events_wait", `{"after_cursor":`+cursor+`}`).wantText(`"type":"message"`)
		listener.kill()
		listener = heir
		eventually(t, "the heir to catch up", func() bool {
			page := heir.json("events_poll", `{"limit":200,"after_cursor":`+cursor+`}`)
			read, cursor = append(read, page.at("events").each("content")...), page.str("next_cursor")
			return slices.Contains(read, written[len(written)-1]) && bot.Unconfirmed() == 0
		})
		heir.awaitLog(receiving)
	}
	if !slices.Equal(read, written) {
		t.Errorf("read %q", read)
	}
	wantEqual(t, "stored", listener.json("messages_read", "{"+annsChat+"}").str("total_in_session"), fmt.Sprint(rounds*burst))
}

func TestALongMessageGoesOutOnceAndAsText(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	bot, c := h.withTelegram(""), h.bridge()
	text := "@everyone <b>see</b> MEDIA:" + h.path("config.yaml") + " " + strings.Repeat("👍🏽", 2500)
	arguments := toJSON(obj{"target": "telegram", "message": text})
	bot.Fail("sendMessage", 0, telegramtest.RateLimit)
	c.call("messages_send", arguments).wantText(`"success":true`, `"parts":3`)
	var joined strings.Builder
	for _, post := range bot.Sent() {
		joined.WriteString(post.Text)
		if post.Markup != "" || post.Mentions != nil || !strings.HasSuffix(post.Text, "👍🏽") {
			t.Errorf("posted %.100v", post)
		}
	}
	wantEqual(t, "the parts together", joined.String(), text)

	bot.Fail("sendMessage", 0, telegramtest.LostAnswer)
	failure := value(c.call("messages_send", arguments).wantFailure(`"parts_sent":1,"unsure_part":2`))
	wantEqual(t, "posts", len(bot.Sent()), 5)
	wantEqual(t, "unsent", failure.str("unsent"), bot.Sent()[2].Text)

	bot.Fail("sendMessage", telegramtest.BadGateway)
	wantLacks(t, c.call("messages_send", arguments).wantFailure("may have gone out"), telegramtest.Token)

	h.configure("talaria: {messaging: {read_only: true}}")
	h.run("reload").want(0)
	c.call("messages_send", arguments).wantFailure("read_only")
	wantEqual(t, "posts", len(bot.Sent()), 5)
}

func TestTheToolsAnswerAnotherProcesssCall(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{})
	risky := entry("a", server, "approve: echo")
	h := newHome(t, risky)
	caller, judge := h.connect(overStdio), h.bridge()
	answer := func(cursor int, decision string) reply {
		id := judge.json("events_wait", fmt.Sprintf(`{"after_cursor":%d}`, cursor)).str("event", "approval_id")
		judge.call("permissions_list_open", `{}`).wantText(id, `"arguments":{"n":1}`)
		return judge.call("permissions_respond", toJSON(obj{"id": id, "decision": decision}))
	}
	call := caller.startCall("mcp_a_echo", `{"n":1}`)
	answer(0, "allow-once").wantFailure("allow_approvals")
	answer(0, "deny").wantText(`"resolved":true`)
	call.await().wantFailure("denied")
	wantCalls(t, server)

	h.configure(risky, "talaria: {messaging: {allow_approvals: true}}")
	h.run("reload").want(0)
	call = caller.startCall("mcp_a_echo", `{"n":1}`)
	answer(2, "allow-once").wantText()
	call.await().wantText()
	judge.call("events_poll", `{"after_cursor":3}`).wantText(`"type":"approval_resolved"`, `"decision":"allow-once"`)
}

func TestACallIsApprovedFromAPhone(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"a bot of its own": "TALARIA_", "a shared bot": ""}, func(t *testing.T, prefix string) {
		server := mcptest.Stdio(t, mcptest.Spec{})
		h := newHome(t, entry("a", server, "approve: echo"), "talaria: {messaging: {approvals_to: telegram}}")
		bot := h.withTelegram(prefix)
		if prefix == "" {
			h.run("check").want(1, "no reply could be received", "--listen")
			h.bridge("--listen").awaitLog(receiving)
		}
		h.run("check").want(0)
		lastWord := func(post string) string { return post[strings.LastIndex(post, " ")+1:] }

		command := h.start("call", "a:echo", `{"branch":"main"}`)
		post := awaitPost(t, bot, 1)
		wantContains(t, post, "a:echo", `"branch": "main"`)
		bot.Say(42, 7, "allow "+lastWord(post))
		bot.Say(42, 42, "deny "+lastWord(post))
		wantEqual(t, "the exit status", command.wait(), 1)
		wantCalls(t, server)

		c := h.connect(overStdio)
		call := c.startCall("mcp_a_echo", `{}`)
		id := h.awaitRequest(false).str("id")
		posted := func(text string) func() bool {
			return func() bool {
				return slices.ContainsFunc(bot.Sent(), func(p telegramtest.Post) bool { return strings.Contains(p.Text, text) })
			}
		}
		eventually(t, "the post", posted("allow "+id))
		bot.Say(42, 42, "Allow "+id)
		call.await().wantText()
		eventually(t, "the receipt", posted("Allowed once: a:echo ("+id))
	})
}

func TestATokenAllowsOthersCallsButNeverItsOwn(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{Tools: []string{"echo"}})
	h := newHome(t, entry("a", server, "approve: echo"), "talaria: {messaging: {allow_approvals: true}}").setenv("TALARIA_TOKEN", strings.Repeat("owner", 8))
	holder := func(flags ...string) clientMode {
		secret := strings.TrimSpace(h.run(append([]string{"token", "create"}, flags...)...).want(0).stdout)
		return clientMode{header: http.Header{"Authorization": {"Bearer " + secret}}}
	}
	gateway := h.serveHTTP("-t", "messaging,all")
	worker, judge := gateway.connect(holder("worker")), gateway.connect(holder("judge", "--toolsets", "messaging,a", "--allow-approvals"))
	worker.wantTools("mcp_a_echo")
	answer := func(decision string) reply {
		return judge.call("permissions_respond", toJSON(obj{"id": h.awaitRequest(false).str("id"), "decision": decision}))
	}
	call := judge.startCall("mcp_a_echo", `{}`)
	answer("allow-once").wantFailure("can't allow its own calls")
	answer("deny").wantText()
	call.await().wantFailure("denied")

	call = worker.startCall("mcp_a_echo", `{}`)
	answer("allow-once").wantText()
	call.await().wantText()
	wantCalls(t, server, "echo")
}
