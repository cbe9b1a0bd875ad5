//go:build linux

package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// wrap follows the README: it imports the agent's servers, disables move_file, and puts Talaria
// behind the agent's entries.
func (w workspace) wrap(t *testing.T, importFlags ...string) {
	t.Helper()
	w.talaria(t, w.project, append([]string{"mcp", "import", w.agent.client, "--yes"}, importFlags...)...)
	w.talaria(t, w.project, "tools", "disable", "files:move_file")
	w.talaria(t, w.project, "connect", w.agent.client, "--wrap", "--yes")
}

// readNote has the agent read the project's note.
func (w workspace) readNote(t *testing.T) agentRun {
	t.Helper()
	run := w.prompt(t, modelCall{"read_text_file", object{"path": filepath.Join(w.project, "note.txt")}})
	wantText(t, run.results[0], "This is shop.")
	return run
}

// wantWrapped checks that the agent reads through Talaria, and that it offers the model all
// the tools that it had before, under the same names, except for move_file.
func (w workspace) wantWrapped(t *testing.T, before []string) {
	t.Helper()
	disabled := slices.Index(before, w.agent.toolPrefix+"move_file")
	if disabled < 0 {
		t.Fatalf("move_file was not offered even without Talaria: %q", before)
	}
	run := w.readNote(t)
	wantEqual(t, "the tools behind Talaria", run.tools, slices.Concat(before[:disabled], before[disabled+1:]))
	if run.mentions("move_file") {
		t.Error("a request to the model mentions move_file, which is disabled")
	}
	w.wantOneGateway(t)
	wantEqual(t, "the activity log", w.recordedCalls(t), []string{"files:read_text_file ok"})
}

// wantUnwrapped checks that the agent has all its tools again, and that the activity log has only
// the call of wantWrapped.
func (w workspace) wantUnwrapped(t *testing.T, before []string) {
	t.Helper()
	wantEqual(t, "the tools after --undo", w.readNote(t).tools, before)
	wantEqual(t, "the activity log after --undo", w.recordedCalls(t), []string{"files:read_text_file ok"})
}

func TestAgentIsWrappedAndRestored(t *testing.T) {
	t.Parallel()
	for _, a := range []codingAgent{claudeCode, codex, geminiCLI, opencode} {
		t.Run(a.client, func(t *testing.T) {
			offline(t, func(t *testing.T) {
				w := newWorkspace(t, a)
				before := w.readNote(t).tools
				w.wrap(t)
				w.wantWrapped(t, before)

				// The agent rewrites its file, so --undo can't just put the old bytes back.
				w.runAgent(t, nil, a.addServer...)
				w.talaria(t, w.project, "connect", a.client, "--undo")
				restored := readFile(t, w.configPath())
				if !strings.Contains(restored, "extra") || strings.Contains(restored, program("talaria")) {
					t.Errorf("want the server that the agent added, and nothing of Talaria, in:\n%s", restored)
				}
				w.wantUnwrapped(t, before)
			})
		})
	}
}

func TestAnAgentThatCannotAskComesBackFromAWaitingApproval(t *testing.T) {
	t.Parallel()
	for _, a := range []codingAgent{claudeCode, opencode} {
		t.Run(a.client, func(t *testing.T) {
			offline(t, func(t *testing.T) {
				w := newWorkspace(t, a)
				w.wrap(t)
				configFile := filepath.Join(w.home, ".hermes", "config.yaml")
				writeFile(t, configFile, strings.Replace(readFile(t, configFile), "  files:\n", "  files:\n    approve: [write_file]\n", 1))
				// The test does not wait as long as the entry that connect wrote would.
				wait := regexp.MustCompile(`("--approval-wait",\s*)"45"`)
				writeFile(t, w.configPath(), wait.ReplaceAllString(readFile(t, w.configPath()), `$1"0"`))

				file := filepath.Join(w.project, "new.txt")
				write := modelCall{"write_file", object{"path": file, "content": "written"}}
				message := w.prompt(t, write).results[0]
				command := regexp.MustCompile(`talaria (approvals allow \w+)`).FindStringSubmatch(message)
				if _, err := os.Stat(file); err == nil || command == nil {
					t.Fatalf("want no file, and a command in the result: %s", message)
				}
				w.talaria(t, w.project, strings.Fields(command[1])...)
				w.prompt(t, write)
				wantEqual(t, "the file", readFile(t, file), "written")
			})
		})
	}
}

func TestClaudeCodeHookStillBlocksAWrite(t *testing.T) {
	offline(t, func(t *testing.T) {
		const reason = "The hook forbids writing."
		w := newWorkspace(t, claudeCode)
		settings, file := filepath.Join(w.home, ".claude", "settings.json"), filepath.Join(w.project, "new.txt")
		writeFile(t, settings, jsonText(object{"hooks": object{"PreToolUse": []object{{
			"matcher": "mcp__files__write_file",
			"hooks":   []object{{"type": "command", "command": "echo " + reason + " >&2; exit 2"}},
		}}}}))
		write := modelCall{"write_file", object{"path": file, "content": "written"}}
		wantBlocked := func(when string) {
			t.Helper()
			wantText(t, w.prompt(t, write).results[0], reason)
			if _, err := os.Stat(file); err == nil {
				t.Fatalf("the file was written %s", when)
			}
		}

		wantBlocked("without Talaria")
		w.wrap(t)
		wantBlocked("behind Talaria")

		// Without the hook the same call succeeds, so nothing else has blocked it.
		must(t, os.Remove(settings))
		w.prompt(t, write)
		wantEqual(t, "the file", readFile(t, file), "written")
		wantEqual(t, "the activity log", w.recordedCalls(t), []string{"files:write_file ok"})
	})
}

func TestClaudeCodeOverridesATrackedFile(t *testing.T) {
	offline(t, func(t *testing.T) {
		d := newDesktop(t)
		w := workspace{d, claudeCode, d.newProject(t, "shop")}
		writeFile(t, w.configPath(), jsonText(object{"projects": object{w.project: object{
			"hasTrustDialogAccepted": true, "enabledMcpjsonServers": []string{"files"},
		}}}))
		trackFilesServer(t, d, w.project)
		gitStatus := func() string { return d.run(t, w.project, "git", "status", "--porcelain") }
		before, statusBefore := w.readNote(t).tools, gitStatus()

		w.wrap(t, "--projects")
		wantEqual(t, "git status", gitStatus(), statusBefore)
		w.wantWrapped(t, before)

		w.runAgent(t, nil, claudeCode.addServer...)
		w.talaria(t, w.project, "connect", claudeCode.client, "--undo")
		wantEqual(t, "git status after --undo", gitStatus(), statusBefore)
		w.wantUnwrapped(t, before)
	})
}
