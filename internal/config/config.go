// Package config finds the user's home and reads config.yaml and .env into resolved settings.
//
// Call [FindHome], and then [Load] to get a [Config]. A mistake in a file is reported as a
// [Problem] with its line, and turns off only the server or feature that it concerns. A mistake
// that could lift a restriction, such as a misspelt exclude, is always an error.
//
// The settings for models are read on demand, by [Config.Model] and [Config.Chat]. This package
// writes no files: package setup does that, and checks its edits with [Config.Draft].
package config

import "time"

// Config is the result of reading the user's files once, with variables expanded. It does not
// change after [Load] returns, so goroutines may share it; a reload makes a new one. It holds
// secrets and is never written back.
type Config struct {
	Home      Home
	Path      string    // the config file, absolute
	Found     bool      // whether that file exists
	Folder    string    // the absolute folder of the project for which it was loaded, or "" for none
	Project   string    // the folder of the one of Projects that holds Folder and applies, or ""
	Projects  []Project // the keys of talaria.projects, in file order
	SafeMode  bool      // HERMES_SAFE_MODE is on, so every server is off
	Servers   []*Server // every entry that Project sees, in file order, including those that are off
	HTTP      HTTP
	Limits    Limits
	Database  Database
	Activity  Activity
	Traces    Traces
	Services  Services
	Messaging Messaging
	Problems  []Problem // in file order

	// Notifications says whether a call that waits for approval raises a desktop notification.
	Notifications bool

	// Secrets are configured values that must stay out of errors and logs.
	Secrets []string

	general       []*Server   // the top-level mcp_servers, before Project was applied
	dotenv        environment // the variables in .env
	environ       environment // the process's environment
	agentSections field       // the top-level blocks that are read only when a model is used
}

// Server is one entry of mcp_servers, with defaults applied.
type Server struct {
	Name string
	Line int // the line of the name in the config file

	// Project is the folder under talaria.projects that defines the server, or "" for a general one.
	Project string
	// Narrowing is the entry with which [Config.Project] restricts this general server, or nil.
	Narrowing *Narrowing
	// NotChosenLine is the line of that project's toolsets if they leave this server out, or 0.
	NotChosenLine int

	// Off says why the server must not be started or contacted; nil when it may be.
	Off *Off

	Connection Connection
	Tools      Tools

	Timeout        time.Duration // the timeout of one call
	ConnectTimeout time.Duration // the timeout of one attempt to connect and list
	Keepalive      time.Duration // the time between pings
	IdleTimeout    time.Duration // stop the process after this long without a call; 0 means never
	MaxLifetime    time.Duration // stop the process when it is this old; 0 means never
	Lazy           bool          // list from the cache, and connect on first use
	Isolate        Isolation     // who shares a connection to it
	Parallel       bool          // several calls may run at once (supports_parallel_tool_calls)

	Sampling           Sampling
	ElicitationTimeout time.Duration

	ToolName          string // the template for offered names, with {tool} and usually {server}
	AllowToolOverride bool   // its tools may replace another server's tools of the same name
	Breaker           Breaker

	Guard
	Approve   []Pattern // the tools whose calls need a person's approval
	Untrusted bool      // every tool that is not marked read-only needs approval

	Overrides []Override // in file order
	Results   Results
	Labels    Labels
}

// Off is the reason that a server is not used.
type Off struct {
	Kind   OffKind
	Reason string // for people, without the server's name
}

// OffKind distinguishes a server that the user turned off from one that can't be used.
type OffKind string

// The ways in which a server can be off.
const (
	OffDisabled OffKind = "disabled" // enabled: false, agent.disabled_toolsets or safe mode
	OffInvalid  OffKind = "invalid"  // the entry can't be trusted or used as it stands
	OffSelf     OffKind = "self"     // the entry would start this same Talaria again
)

// Connection holds every setting that is fixed when a connection is made. A change to any of them
// needs a new connection, and can change what the server lists.
//
// Its JSON encoding is the fingerprint of users' cached listings, so renaming or adding a field,
// here or in [TLS] or [OAuth], invalidates those caches unless the field is omitted when it is not set.
type Connection struct {
	Transport Transport
	Protocol  Protocol

	Command string // trimmed, with ~ expanded
	Args    []string
	Env     map[string]string
	Dir     string  // cwd
	Sandbox Sandbox `json:",omitzero"`

	URL     string
	Headers map[string]string // canonical keys; includes an identity_header with a fixed value
	TLS     TLS
	OAuth   OAuth

	CallerHeader CallerHeader `json:",omitzero"` // omitted so that the caches of other servers stay valid

	// These are the client capabilities that Talaria declares to the server.
	Sampling      bool
	SamplingTools bool
	Elicitation   bool
	Roots         bool

	// References are left out of the JSON, because the other fields have their text.
	References []SecretReference `json:"-"`
	unresolved *Connection       // set by Resolve
}

// Transport is how a server is reached.
type Transport string

// The transports.
const (
	Stdio      Transport = "stdio"
	HTTPStream Transport = "http" // Streamable HTTP, falling back to SSE
	SSE        Transport = "sse"
)

// Protocol is the era of MCP that is tried first, or the one handshake-era revision to offer, such
// as "2025-06-18".
type Protocol string

// The values of the protocol key.
const (
	ProtocolAuto      Protocol = "auto"
	ProtocolLegacy    Protocol = "legacy"
	ProtocolStateless Protocol = "stateless"
)

// TLS holds ssl_verify, client_cert and client_key. Paths have ~ expanded.
type TLS struct {
	SkipVerify bool
	CAFile     string
	CertFile   string
	KeyFile    string // empty when CertFile holds the key too
	Passphrase string
}

// Tools is a server's tools block.
type Tools struct {
	// HasInclude distinguishes "include: []", which allows no tool, from a missing include.
	HasInclude bool
	Include    []Pattern
	Exclude    []Pattern
	Resources  bool // whether the server's resources are offered
	Prompts    bool // whether the server's prompts are offered

	EmptyIncludeLine int // the line of "include: []", or 0
}

// Pattern is one filter entry: a tool's name or an fnmatch glob.
type Pattern struct {
	Text string
	Line int
}

// Breaker says when calls to a failing server are paused.
type Breaker struct {
	Failures int           // how many failures in a row pause calls
	Cooldown time.Duration // how long the pause lasts
}

// Limits is the talaria.limits block, which limits what clients and servers can make Talaria hold
// or do. Each field's comment gives its key and its default.
type Limits struct {
	MessageBytes   int           // message_bytes, 64 MiB: one message from a server or client
	ListPages      int           // list_pages, 1,000: pages of one list
	ListItems      int           // list_items, 10,000: tools (or prompts, or resources) of one server
	QueuedCalls    int           // queued_calls, 256: calls of one client that wait for one server
	OpenCalls      int           // open_calls, 256: requests of one token or OIDC caller that wait for an answer
	CallsPerMinute int           // calls_per_minute, no limit: calls of one token or OIDC caller
	Request        time.Duration // request_seconds, 60: how long an HTTP request's body may take to arrive
	AccessToken    time.Duration // access_token_seconds, 3600: how long an access token of sign_in: tokens lasts
	DatabaseGrace  time.Duration // database_grace_seconds, 300: how long stored tokens are trusted without the database
	Sessions       int           // sessions, 10,000: HTTP sessions
	SessionIdle    time.Duration // session_idle_seconds, 3,600: how long an unused HTTP session is kept
	Connections    int           // connections, 256: connections that belong to a project, a caller or a client
	ConnectionIdle time.Duration // connection_idle_seconds, 1,800: how long a connection outlasts its users
	FirstListWait  time.Duration // first_list_seconds, 10: how long the first list waits for servers to connect
	Drain          time.Duration // drain_seconds, 10: how long shutdown waits for calls
	FlowIdle       time.Duration // flow_idle_seconds, 86,400: how long the flow guard remembers an idle client

	// These are in_flight_bytes and total_in_flight_bytes, or 0 if they are not set: see
	// [Limits.CallerBytes] and [Limits.ProcessBytes].
	InFlightBytes, TotalInFlightBytes int

	HTTPConnections int // http_connections, 16,000: the open HTTP connections of all clients

	Script ScriptLimits
}

// ScriptLimits are the keys of talaria.limits that concern scripts.
type ScriptLimits struct {
	Time        time.Duration // script_seconds, 120: how long one may run, apart from waiting for a person
	MemoryBytes int           // script_memory_bytes, 128 MiB: the memory of its engine
	Calls       int           // script_calls, 1,000: the calls that it may make
	OutputBytes int           // script_output_bytes, 64 KiB: the text that it logs and returns
	MediaBytes  int           // script_media_bytes, 16 MiB: the images and audio that it returns, in base64
	PerCaller   int           // scripts, 4: those of one caller that run at a time
	Total       int           // total_scripts, 16: those of all callers
}

// Problem is a mistake or oddity in the user's files.
type Problem struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file"`
	Line     int      `json:"line,omitempty"`
	Server   string   `json:"server,omitempty"`
	Project  string   `json:"project,omitempty"` // the folder of the project in whose block it is
	Message  string   `json:"message"`
	Hint     string   `json:"hint,omitempty"` // what to try
}

// Severity is how much a problem matters.
type Severity string

// The severities. An error keeps a server or feature off, and makes talaria check fail. A note is
// shown only by talaria check.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)
