package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/telegram/telegramtest"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func mockEntry(name string, s *mcptest.Server, more ...string) string {
	reach := "url: " + s.URL
	if s.URL == "" {
		args, _ := json.Marshal(s.Args)
		reach = fmt.Sprintf("command: %q, args: %s", s.Command, args)
	}
	return fmt.Sprintf("  %s: {%s}\n", name, strings.Join(append(more, reach), ", "))
}

func next(t *testing.T, received <-chan rpc, method string) rpc {
	t.Helper()
	for m := range received {
		if m.Method == method {
			return m
		}
	}
	t.Fatalf("the stream ended without %s", method)
	return rpc{}
}

// awaitEnd gives up before the stream's own context would end it.
func awaitEnd(t *testing.T, received <-chan rpc) {
	t.Helper()
	for open, deadline := true, time.After(waitTimeout/2); open; {
		select {
		case _, open = <-received:
		case <-deadline:
			t.Fatal("the stream did not end")
		}
	}
}

func (c caller) refusedWith(t *testing.T, url string, status int) bool {
	_, err := c.request(stepContext(t), url, "probe", "tools/list", object{}, nil)
	return errors.Is(err, statusError(status))
}

func TestWhatBeginsOnOneReplicaGoesOnAtAnother(t *testing.T) {
	t.Parallel()
	old := mcptest.Stdio(t, mcptest.Spec{Tasks: true, Resources: []string{"file:///notes"}})
	modern := mcptest.Stdio(t, mcptest.Spec{Tasks: true, Versions: []string{mcptest.Stateless}})
	slow := mcptest.Stdio(t, mcptest.Spec{}) // after a cancellation, a server's requests reach no other client
	c := newCluster(t, "mcp_servers:\n"+mockEntry("slow", slow)+mockEntry("old", old, "approve: [cwd]")+mockEntry("new", modern, "protocol: stateless"))
	alpha, beta := caller{token: c.run("token", "create", "alpha", "--allow-own-approvals")}, caller{token: c.run("token", "create", "beta")}
	first, second := c.start(), c.start()
	a, b := first.url, second.url
	asking := object{"elicitation": object{}, "experimental": object{"padding": strings.Repeat("x", 8000)}}
	answerAt := func(t *testing.T, s caller, url string) func(rpc) {
		return func(m rpc) {
			if m.ID != nil {
				must(t, s.send(stepContext(t), http.MethodPost, url, object{"id": m.ID, "result": accept("Alpha")}))
			}
		}
	}

	t.Run("a session, with what it declared", func(t *testing.T) {
		s := alpha.inSession(t, a, asking)
		wantEqual(t, "the handle is short", len(s.session) < 2000, true)
		answer, err := s.request(stepContext(t), b, "1", "tools/call", elicitingCall("old", "Who?"), answerAt(t, s, a))
		must(t, err)
		wantText(t, answer, "Alpha")
		wantEqual(t, "another caller is refused", caller{token: beta.token, session: s.session}.refusedWith(t, b, http.StatusNotFound), true)
		must(t, s.send(stepContext(t), http.MethodDelete, a, nil))
		wantEqual(t, "it has ended", s.refusedWith(t, a, http.StatusNotFound), true)
		awaitThat(t, "the session to end", func() bool { return s.refusedWith(t, b, http.StatusNotFound) })
	})
	t.Run("a cancellation", func(t *testing.T) {
		s := alpha.inSession(t, a, nil)
		var call sync.WaitGroup
		defer call.Wait()
		call.Go(func() { _, _ = s.request(stepContext(t), a, "w", "tools/call", tool("mcp_slow_wait", object{}), nil) })
		awaitThat(t, "the call", func() bool { return slow.Count("tools/call") > 0 })
		must(t, s.send(stepContext(t), http.MethodPost, b, object{"method": "notifications/cancelled", "params": object{"requestId": "w"}}))
		awaitThat(t, "the server to see it", func() bool { return slow.Count(mcptest.Aborted) > 0 })
	})
	t.Run("a retry, once and by its caller alone", func(t *testing.T) {
		call := elicitingCall("old", "Who?")
		retry := retryOf(call, alpha.ask(t, a, "tools/call", call), "Alpha")
		wantText(t, beta.ask(t, b, "tools/call", retry), "requestState has expired")
		wantText(t, alpha.ask(t, b, "tools/call", retry), "Alpha")
		wantText(t, alpha.ask(t, b, "tools/call", retry), "used already")
	})
	t.Run("a stdio server's own requestState", func(t *testing.T) {
		call := elicitingCall("new", "Who?")
		wantText(t, alpha.ask(t, b, "tools/call", retryOf(call, alpha.ask(t, a, "tools/call", call), "Alpha")), "Alpha")
		rounds := modern.Journal("tools/call")
		wantEqual(t, "the process", rounds[1].PID, rounds[0].PID)
	})
	t.Run("a task, and its notifications on the stream", func(t *testing.T) {
		s, gate := alpha.inSession(t, a, nil), filepath.Join(t.TempDir(), "gate")
		received, call := s.listen(t, b), tool("mcp_old_wait", object{"file": gate})
		call["task"] = object{}
		id := decode[struct{ Task struct{ TaskID string } }](t, []byte(s.ask(t, a, "tools/call", call))).Task.TaskID
		wantText(t, s.ask(t, b, "tasks/list", object{}), id, "working")
		must(t, os.WriteFile(gate, nil, 0o600))
		wantText(t, string(next(t, received, "notifications/tasks/status").Params), id, "completed")
		wantText(t, s.ask(t, b, "tasks/result", object{"taskId": id}), "done", id)
	})
	t.Run("a stateless task", func(t *testing.T) {
		s := caller{token: alpha.token, capabilities: `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`}
		id := decode[struct{ TaskID string }](t, []byte(s.ask(t, a, "tools/call", tool("mcp_new_task", object{"tool": "wait"})))).TaskID
		wantText(t, s.ask(t, b, "tasks/get", object{"taskId": id}), id, "working")
		s.ask(t, b, "tasks/cancel", object{"taskId": id})
		wantText(t, s.ask(t, a, "tasks/get", object{"taskId": id}), "cancelled")
	})
	t.Run("a subscription, a log level and the stream", func(t *testing.T) {
		s := alpha.inSession(t, a, nil)
		earlier := s.listen(t, a)
		uri := regexp.MustCompile(`"uri":"([^"]+)"`).FindStringSubmatch(s.ask(t, a, "resources/list", object{}))[1]
		wantEqual(t, "subscribing", s.ask(t, a, "resources/subscribe", object{"uri": uri}), "{}")
		s.ask(t, a, "logging/setLevel", object{"level": "error"})
		received := s.listen(t, b)
		awaitEnd(t, earlier)
		awaitThat(t, "the subscription to move", func() bool { return old.Count("resources/subscribe") == 2 })
		s.ask(t, b, "tools/call", tool("mcp_old_touch", object{"uri": "file:///notes"}))
		next(t, received, "notifications/resources/updated")
		for level, wanted := range map[string]bool{"info": false, "error": true} {
			logged := false
			_, err := s.request(stepContext(t), b, level, "tools/call", tool("mcp_old_log", object{"level": level}), func(rpc) { logged = true })
			must(t, err)
			wantEqual(t, "a log at "+level, logged, wanted)
		}
	})
	t.Run("an approval", func(t *testing.T) {
		answered := make(chan string, 1)
		go func() {
			answer, err := caller{token: alpha.token, capabilities: "{}"}.request(stepContext(t), a, "1", "tools/call", tool("mcp_old_cwd", object{}), nil)
			answered <- fmt.Sprint(answer, err)
		}()
		var list struct{ Waiting []struct{ ID string } }
		awaitThat(t, "the request", func() bool {
			return json.Unmarshal([]byte(c.run("approvals", "list", "--json")), &list) == nil && len(list.Waiting) > 0
		})
		c.run("approvals", "allow", list.Waiting[0].ID, "--always")
		wantText(t, <-answered, "content")
		wantText(t, alpha.ask(t, b, "tools/call", tool("mcp_old_cwd", object{})), `"text":"/`)
	})
	t.Run("a revocation", func(t *testing.T) {
		received := beta.inSession(t, a, nil).listen(t, b)
		c.run("token", "revoke", "beta")
		awaitEnd(t, received)
		awaitThat(t, "both to refuse", func() bool {
			return beta.refusedWith(t, a, http.StatusUnauthorized) && beta.refusedWith(t, b, http.StatusUnauthorized)
		})
	})
	t.Run("but not a call whose replica died", func(t *testing.T) {
		call := elicitingCall("old", "Who?")
		retry := retryOf(call, alpha.ask(t, a, "tools/call", call), "Alpha")
		first.kill(t)
		wantText(t, alpha.ask(t, b, "tools/call", retry), "outcome is unknown", `"isError":true`)
	})
}

func TestRevokingEndsACallThatAPassedOnRetryParked(t *testing.T) {
	t.Parallel()
	server := mcptest.Stdio(t, mcptest.Spec{Versions: []string{mcptest.Stateless}})
	c := newCluster(t, "mcp_servers:\n"+mockEntry("s", server, "protocol: stateless"))
	alpha, call := caller{token: c.run("token", "create", "alpha", "--allow-own-approvals")}, elicitingCall("s", "Who?")
	owner, other := c.start(), c.start()
	retry := retryOf(call, alpha.ask(t, owner.url, "tools/call", call), "Alpha")

	guarded := "mcp_servers:\n" + mockEntry("s", server, "protocol: stateless", "approve: [ask]")
	must(t, os.WriteFile(filepath.Join(owner.home, "config.yaml"), []byte(guarded), 0o600))
	_, err := c.runIn(owner.home, c.environ, "reload")
	must(t, err)
	wantText(t, alpha.ask(t, other.url, "tools/call", retry), "Allow this call")
	c.run("token", "revoke", "alpha")
	awaitThat(t, "the parked call to end", func() bool {
		// A revocation both ends the caller's calls and denies its requests, and either may be noticed first.
		ended, err := c.runIn(owner.home, c.environ, "activity", "--json", "--outcome", "failed,denied")
		return err == nil && strings.Contains(ended, "token:alpha:")
	})
}

func TestAReplicasConsoleSaysThatASwitchIsItsOwn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "mcp_servers:\n"+mockEntry("s", mcptest.HTTP(t, mcptest.Spec{})))
	token, r := c.run("token", "create", "admin", "--admin"), c.start()
	jar, err := cookiejar.New(nil)
	must(t, err)
	submit := func(path string) string {
		res, err := (&http.Client{Jar: jar, Timeout: waitTimeout}).Post(r.url+path, "application/x-www-form-urlencoded", strings.NewReader("token="+token))
		must(t, err)
		defer res.Body.Close()
		page, err := io.ReadAll(res.Body)
		must(t, err)
		return string(page)
	}
	wantText(t, submit("/sign-in"), "token:admin")
	wantText(t, submit("/switch-server?server=s&to=off"), "Turned s off", "only this replica")
}

func TestWhileTheDatabaseIsAway(t *testing.T) {
	t.Parallel()
	servers := "mcp_servers:\n" + mockEntry("old", mcptest.Stdio(t, mcptest.Spec{}), "approve: [cwd]")
	c := newCluster(t, servers)
	alpha := caller{token: c.run("token", "create", "alpha")}
	a, b := c.start().url, c.start().url
	c.config = "talaria: {limits: {database_grace_seconds: 1}}\n" + servers
	shortGrace := c.start().url
	s, call, echo := alpha.inSession(t, a, nil), elicitingCall("old", "Who?"), tool("mcp_old_echo", object{"text": "hello"})
	retry := retryOf(call, alpha.ask(t, a, "tools/call", call), "Alpha")
	for _, url := range []string{b, shortGrace} {
		alpha.ask(t, url, "tools/call", echo)
	}

	must(t, c.database.Crash())
	wantText(t, s.ask(t, b, "tools/call", echo), "hello")
	wantText(t, alpha.inSession(t, b, nil).ask(t, b, "tools/call", echo), "hello")
	wantText(t, alpha.ask(t, b, "tools/call", tool("mcp_old_cwd", object{})), "did not run")
	wantText(t, alpha.ask(t, b, "tools/call", retry), "did not run")
	wantEqual(t, "ending a session", s.send(stepContext(t), http.MethodDelete, b, nil), error(statusError(http.StatusServiceUnavailable)))
	awaitThat(t, "the grace to run out", func() bool { return alpha.refusedWith(t, shortGrace, http.StatusServiceUnavailable) })

	must(t, c.database.Start())
	var answer string
	awaitThat(t, "the retry to get through", func() bool {
		answer = alpha.ask(t, b, "tools/call", retry)
		return !strings.Contains(answer, "did not run")
	})
	wantText(t, answer, "Alpha")
	awaitThat(t, "tokens to count again", func() bool { return !alpha.refusedWith(t, shortGrace, http.StatusServiceUnavailable) })
}

func TestAReplicaThatNobodyHasCalledNoticesAnOutage(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "talaria: {limits: {database_grace_seconds: 1}}\n")
	c.run("token", "create", "alpha")
	r := c.start()
	must(t, c.database.Crash())
	awaitThat(t, "the grace to run out", r.readinessIs(http.StatusServiceUnavailable))
	must(t, c.database.Start())
	awaitThat(t, "the replica to be ready again", r.readinessIs(http.StatusOK))
}

func TestACopiedHomeServesAndItsSignInIsRefreshedOnce(t *testing.T) {
	t.Parallel()
	provider := mcptest.NewProvider(t)
	c := newCluster(t, "mcp_servers:\n"+mockEntry("notes", mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo"}}, provider.RequireToken()), "auth: oauth"))
	home, alone := c.newHome(), append(os.Environ(), "BROWSER="+mcptest.Browser(t))
	_, err := c.runIn(home, alone, "mcp", "login", "notes")
	must(t, err)
	token, err := c.runIn(home, alone, "token", "create", "alpha")
	must(t, err)
	report, err := c.runIn(home, c.environ, "database", "copy", "--json")
	must(t, err)
	wantEqual(t, "tokens copied", decode[struct{ Rows map[string]int }](t, []byte(report)).Rows["tokens"], 1)
	_, err = c.runIn(home, c.environ, "database", "copy")
	wantText(t, fmt.Sprint(err), "not empty")

	replicas := []replica{c.start(), c.start(), c.start()}
	provider.Revoke(false)
	var calls sync.WaitGroup
	for _, r := range slices.Repeat(replicas, 3) {
		calls.Go(func() {
			answer, err := caller{token: token}.request(stepContext(t), r.url, "1", "tools/call", tool("mcp_notes_echo", object{"text": "hello"}), nil)
			wantText(t, fmt.Sprint(answer, err), "hello")
		})
	}
	calls.Wait()
	wantEqual(t, "refreshes", provider.Count("refresh_token"), 1)

	otherKey := append(slices.Clone(c.environ), "TALARIA_DATABASE_KEY="+strings.Repeat("k", 32))
	_, err = c.runIn(c.newHome(), otherKey, "call", "notes:echo")
	wantText(t, fmt.Sprint(err), "another TALARIA_DATABASE_KEY")
	_, err = c.runIn(c.newHome(), append(otherKey, "TALARIA_DATABASE_KEY="), "serve", "--http", "127.0.0.1:0")
	wantText(t, fmt.Sprint(err), "TALARIA_DATABASE_KEY is not set")
}

func TestARealClientAcrossReplicas(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "mcp_servers:\n"+goServer(t, "http", statelessEra))
	bearer := map[string]string{"Authorization": "Bearer " + c.run("token", "create", "alpha")}
	to := target{URL: startLoadBalancer(t, c.start(), c.start(), c.start()) + "/mcp", Headers: bearer}
	for _, era := range []string{handshakeEra, statelessEra} {
		t.Run(era, func(t *testing.T) {
			s := statelessServer{startTypeScript(t, era, to, answers(object{"name": "Maia", "color": "green", "ok": true, "context": "a lyre"})), era}
			t.Run("input requests", s.inputRequests)
			t.Run("a prompt that asks", s.promptThatAsks)
			t.Run("progress", s.progress)
			t.Run("subscriptions", s.subscriptions)
		})
	}
}

func TestOneReplicaListensAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	bot, c := telegramtest.New(t), newCluster(t, "")
	bot.AddChat(telegramtest.Chat(42))
	c.environ = slices.Concat(c.environ, bot.Env(), []string{"TELEGRAM_ALLOWED_USERS=42"})
	alpha := caller{token: c.run("token", "create", "alpha", "--toolsets", "messaging")}
	start := func(says string) replica {
		r := c.start("--toolsets", "messaging", "--listen")
		r.await(t, func() bool { return strings.Contains(r.stderr.String(), says) })
		return r
	}
	first, second := start("msg=listening platform=telegram"), start("another process receives")
	receive := func(cursor int, text string) {
		bot.Say(42, 42, text)
		wantText(t, alpha.ask(t, second.url, "tools/call", tool("events_wait", object{"after_cursor": cursor, "timeout_ms": waitTimeout.Milliseconds()})), text)
	}
	receive(0, "before the kill")
	first.kill(t)
	receive(1, "after the kill")
	wantText(t, alpha.ask(t, second.url, "tools/call", tool("conversations_list", object{"search": "42"})), "telegram:dm:42")
	read := alpha.ask(t, second.url, "tools/call", tool("messages_read", object{"session_key": "talaria:main:telegram:dm:42"}))
	wantText(t, read, "before the kill", "after the kill")
	wantEqual(t, "copies of each message", strings.Count(read, "before the kill"), strings.Count(read, "after the kill"))
}
