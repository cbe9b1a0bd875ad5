// Package mcptest is an MCP server that can be told to misbehave. It speaks raw
// JSON and shares no code with Talaria, so that neither hides the other's faults.
//
// [Stdio], [HTTP] and [SSE] each make a [Server] from a [Spec]. A test binary
// that uses Stdio calls [Main] first thing in TestMain.
//
// # Tools
//
// A tool's name decides what it does, and one that is not below acts like echo.
// Any tool can be called, listed or not. Arguments are in parentheses.
//
//	echo                       the request's params, byte for byte, as text
//	result(raw)                answers with the string raw as its result
//	error(raw)                 answers with the string raw as its JSON-RPC error
//	fail(text)                 a result with isError
//	big(bytes)                 a text of that size
//	env, cwd, pid              the environment as a JSON object; the folder; the process id
//	sleep(ms)                  waits, unless cancelled
//	wait(file)                 waits until the file exists, unless cancelled; for ever without one
//	crash(text)                prints text on stderr and exits; over HTTP, drops connections and sessions
//	freeze                     answers, and then nothing more in this session
//	print(text)                puts text on the connection as if it were a message
//	stderr(text, count)        prints lines on stderr
//	spawn(detach)              starts a grandchild that ignores SIGTERM, and returns its pid
//	progress(count, ms, file)  reports progress with pauses, then waits for the file if given
//	log(level, text, count)    sends log messages, whatever level was asked for
//	notify(method, params)     sends a notification
//	set_tools(tools, count)    replaces the tool list if given, and announces it count times
//	touch(uri)                 announces a resource's update to its subscribers
//	ask(method, params, count) asks the client count times in turn, and returns the last answer
//	elicit, sample, roots      ask, with a ready question
//	task(tool, ...)            runs another of these tools as a task
//
// Questions go as requests in the handshake era, and as inputRequests in the
// stateless era. In the handshake era any call with a task member starts a task.
package mcptest

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Protocol versions.
const (
	Stateless = "2026-07-28"
	Handshake = "2025-11-25"
)

// A Reaction is a way not to answer a request properly.
type Reaction string

// Reactions. Any other is the raw member to answer with, such as
// `"result":{"tools":7}` or `"error":{"code":-32602,"message":"no"}`.
const (
	Silence Reaction = "silence"
	Exit    Reaction = "exit"
)

// A Spec says how a server behaves. The zero value is a well-behaved server of
// the handshake era that lists every behaviour tool.
type Spec struct {
	Name         string   // in serverInfo, and in what resources, prompts and completions say
	Versions     []string // that it speaks, preferred first; by default 2025-11-25 to 2024-11-05
	Capabilities string   // raw JSON; by default, whatever fits the rest of the Spec
	Instructions string

	// Each item is a name (a URI, for resources) or a whole definition in raw JSON.
	// Nil Tools lists every behaviour tool.
	Tools, Prompts, Resources, Templates []string

	PageSize     int  // of lists; 0 is one page
	EndlessPages bool // every page of tools names a new next one
	NotifyOnList bool // every tools/list provokes a list_changed
	Tasks        bool // declares tasks

	On        map[string]Reaction // by method
	OnUnknown Reaction            // to a method that it lacks, server/discover included
	Batches   bool                // wraps each message in an array

	StartDelay time.Duration // before it reads anything
	StartAfter string        // a file that must exist before it reads anything

	// Stdio only.
	Banner          string // printed on stdout at the start
	Stderr          string // printed on stderr at the start
	ExitAtStart     bool   // with status 1, after Stderr
	IgnoresShutdown bool   // outlives the end of stdin, and SIGTERM

	// HTTP only.
	JSONReplies bool   // a reply is plain JSON, and all else goes to the GET stream
	NoGETStream bool   // GET gets 405
	SSEEndpoint string // what legacy SSE announces in place of its own endpoint
}

func (s *Spec) versions() []string {
	if s.Versions == nil {
		return []string{Handshake, "2025-06-18", "2025-03-26", "2024-11-05"}
	}
	return s.Versions
}

func (s *Spec) handshakeVersions() []string {
	return slices.DeleteFunc(slices.Clone(s.versions()), func(v string) bool { return v == Stateless })
}

func (s *Spec) capabilities(stateless bool) any {
	if s.Capabilities != "" {
		return json.RawMessage(s.Capabilities)
	}
	all := object{"tools": object{"listChanged": true}, "logging": object{}}
	if len(s.Prompts) > 0 {
		all["prompts"], all["completions"] = object{"listChanged": true}, object{}
	}
	if len(s.Resources)+len(s.Templates) > 0 {
		all["resources"], all["completions"] = object{"listChanged": true, "subscribe": true}, object{}
	}
	if s.Tasks && stateless {
		all["extensions"] = object{reservedPrefix + "tasks": object{}}
	} else if s.Tasks {
		all["tasks"] = json.RawMessage(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`)
	}
	return all
}

// definitions spells out the items that are only names. form has NAME for the name.
func definitions(items []string, form string) []string {
	all := slices.Clone(items)
	for i, item := range all {
		if !strings.HasPrefix(item, "{") {
			all[i] = strings.ReplaceAll(form, "NAME", encode(item))
		}
	}
	return all
}
