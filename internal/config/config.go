// Package config finds the user's home and reads config.yaml and .env into
// resolved settings. Mistakes come back as [Problem] values with their place,
// so that one bad entry never stops the others.
package config

import "time"

// Config is one reading of the user's files, with variables expanded. It holds
// secrets and is never written back.
type Config struct {
	Home      Home
	Path      string    // the config file, absolute
	Found     bool      // whether that file exists
	SafeMode  bool      // HERMES_SAFE_MODE is on, so every server is off
	Servers   []*Server // every entry, in file order, including those that are off
	HTTP      HTTP
	Limits    Limits
	Database  Database
	Activity  Activity
	Traces    Traces
	Messaging Messaging
	Problems  []Problem // in file order

	// Secrets are configured values that must stay out of errors and logs.
	Secrets []string

	dotenv        environment
	environ       environment
	agentSections field
}

// Server is one entry of mcp_servers, with defaults applied.
type Server struct {
	Name string
	Line int

	// Off says why the server must not be started or contacted; nil when it may be.
	Off *Off

	Connection Connection
	Tools      Tools

	Timeout        time.Duration
	ConnectTimeout time.Duration
	Keepalive      time.Duration
	IdleTimeout    time.Duration // 0: never
	MaxLifetime    time.Duration // 0: no limit
	Lazy           bool
	Parallel       bool // supports_parallel_tool_calls

	Sampling           Sampling
	ElicitationTimeout time.Duration

	ToolName          string // template with {tool}, and usually {server}
	AllowToolOverride bool
	Breaker           Breaker

	Guard
	Approve   []Pattern // tools whose calls wait for a person
	Untrusted bool      // so do all that are not marked read-only
}

// Off is the reason that a server is not used.
type Off struct {
	Kind   OffKind
	Reason string // for people, without the server's name
}

// OffKind tells a user's choice from a mistake.
type OffKind string

// The ways in which a server can be off.
const (
	OffDisabled OffKind = "disabled" // enabled: false, agent.disabled_toolsets or safe mode
	OffInvalid  OffKind = "invalid"  // the entry can't be trusted or used as it stands
	OffSelf     OffKind = "self"     // the entry would start this same Talaria again
)

// Connection holds every setting that is fixed when a connection is made:
// a change to any of them needs a new one, and can change what the server lists.
type Connection struct {
	Transport Transport
	Protocol  Protocol

	Command string // trimmed, with ~ expanded
	Args    []string
	Env     map[string]string
	Dir     string // cwd

	URL     string
	Headers map[string]string // canonical keys; includes identity_header
	TLS     TLS
	OAuth   OAuth

	// What the server is told that it may ask of a client.
	Sampling      bool
	SamplingTools bool
	Elicitation   bool
	Roots         bool
}

// Transport is how a server is reached.
type Transport string

// The transports.
const (
	Stdio      Transport = "stdio"
	HTTPStream Transport = "http" // Streamable HTTP, falling back to SSE
	SSE        Transport = "sse"
)

// Protocol is the era of MCP that is tried first.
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
	// HasInclude tells "include: []", which admits nothing, from no include at all.
	HasInclude bool
	Include    []Pattern
	Exclude    []Pattern
	Resources  bool
	Prompts    bool

	EmptyIncludeLine int // of "include: []", if there is one
}

// Pattern is one filter entry: a tool's name or an fnmatch glob.
type Pattern struct {
	Text string
	Line int
}

// Breaker says when calls to a failing server are paused.
type Breaker struct {
	Failures int
	Cooldown time.Duration
}

// Limits is the talaria.limits block: bounds on what peers control.
type Limits struct {
	MessageBytes   int           // message_bytes, 64 MiB: one message from a server or client
	ListPages      int           // list_pages, 1,000: pages of one list
	ListItems      int           // list_items, 10,000: tools (or prompts, or resources) of one server
	QueuedCalls    int           // queued_calls, 256: calls of one client that wait for one server
	OpenCalls      int           // open_calls, 256: requests of one token or OIDC caller that wait for an answer
	CallsPerMinute int           // calls_per_minute, none: of one token or OIDC caller
	Request        time.Duration // request_seconds, 60: how long an HTTP request's body may take to arrive
	DatabaseGrace  time.Duration // database_grace_seconds, 300: how long stored tokens are trusted without the database
	Sessions       int           // sessions, 10,000: HTTP sessions
	SessionIdle    time.Duration // session_idle_seconds, 3,600
	FirstListWait  time.Duration // first_list_seconds, 10
	Drain          time.Duration // drain_seconds, 10: how long shutdown waits for calls
}

// Problem is a mistake or oddity in the user's files.
type Problem struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file"`
	Line     int      `json:"line,omitempty"`
	Server   string   `json:"server,omitempty"`
	Message  string   `json:"message"`
	Hint     string   `json:"hint,omitempty"` // what to try
}

// Severity is how much a problem matters.
type Severity string

// An error keeps a server or feature off and fails check. A note is shown by
// check alone.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)
