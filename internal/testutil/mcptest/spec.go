// Package mcptest provides an MCP server for tests, which can be made to misbehave. It
// speaks raw JSON and shares no code with Talaria, so that neither hides the other's faults.
//
// [Stdio], [HTTP] and [SSE] each make a [Server] from a [Spec]. A test binary
// that uses Stdio calls [Main] first in TestMain. Afterwards, [Server.Journal] returns
// what the server received. [NewProvider] starts an OAuth authorization server.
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
//	wait(file)                 waits until the file exists, unless cancelled; forever without a file
//	crash(text)                prints text on stderr and exits; over HTTP, drops connections and sessions
//	freeze                     answers, and then ignores every later message of the session
//	print(text)                puts text on the connection as if it were a message
//	stderr(text, count)        prints lines on stderr
//	spawn(detach)              starts a grandchild that ignores SIGTERM, and returns its pid
//	progress(count, ms, file)  reports progress with pauses, then waits for the file if given
//	log(level, text, count)    sends log messages, whatever level was asked for
//	notify(method, params)     sends a notification
//	set_tools(tools, count)    replaces the tool list if given, and sends list_changed count times
//	touch(uri)                 notifies a resource's subscribers of an update
//	ask(method, params, count) sends a server request count times in turn, and returns the last answer
//	elicit, sample, roots      like ask, with a fixed server request of that kind
//	task(tool, ...)            runs another of these tools as a task
//
// Server requests are sent as JSON-RPC requests in the handshake era, and as inputRequests
// in the stateless era. In the handshake era, any call with a task member starts a task.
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

// A Reaction replaces the normal answer to a request.
type Reaction string

// Any Reaction other than these is the raw member to answer with, such as
// `"result":{"tools":7}` or `"error":{"code":-32602,"message":"no"}`.
const (
	Silence Reaction = "silence" // never answer
	Exit    Reaction = "exit"    // crash, as the crash tool does
)

// A Spec says how a server behaves. The zero value is a well-behaved server of the handshake
// era that lists every tool in the package's documentation.
type Spec struct {
	Name         string   // appears in serverInfo, and in the text of resources, prompts and completions
	Versions     []string // protocol versions, preferred first; by default 2025-11-25 to 2024-11-05
	Capabilities string   // raw JSON; by default, whatever fits the rest of the Spec
	Instructions string

	// Each item is a name (a URI, for resources) or a whole definition in raw JSON. If Tools
	// is nil, the server lists every tool in the package's documentation.
	Tools, Prompts, Resources, Templates []string

	PageSize     int  // items on each page of a list; 0 means a single page
	EndlessPages bool // every page of tools has a new nextCursor
	NotifyOnList bool // every tools/list causes a list_changed notification
	Tasks        bool // declares tasks

	On        map[string]Reaction // replaces the answer to a method
	OnUnknown Reaction            // the answer to an unsupported method, including server/discover
	Batches   bool                // wraps each message in an array

	StartDelay time.Duration // how long to wait before reading anything
	StartAfter string        // a file that must exist before it reads anything

	// Stdio only.
	Banner          string // printed on stdout at the start
	Stderr          string // printed on stderr at the start
	ExitAtStart     bool   // exits with status 1 after printing Stderr
	IgnoresShutdown bool   // keeps running after SIGTERM and after the end of stdin

	// HTTP only.
	JSONReplies bool   // answers with plain JSON, and sends other messages on the GET stream
	NoGETStream bool   // answers GET with 405
	SSEEndpoint string // the endpoint that legacy SSE announces in place of the real one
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

// definitions expands each item that is only a name into the template form, in which NAME
// stands for the quoted name.
func definitions(items []string, form string) []string {
	all := slices.Clone(items)
	for i, item := range all {
		if !strings.HasPrefix(item, "{") {
			all[i] = strings.ReplaceAll(form, "NAME", encode(item))
		}
	}
	return all
}
