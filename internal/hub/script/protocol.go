package script

// The parent and the child exchange lines of JSON on the child's stdin and stdout, and take turns. The
// parent sends a setup. The child then sends messages until it is idle, and the parent replies with the
// answer to one call: {"id":1,"value":...} or {"id":1,"error":"..."}. That repeats until the parent kills
// the child.

// childArgument is the only argument of a child.
const childArgument = "talaria-script-engine"

// A setup tells the child what to run.
type setup struct {
	Code        string
	MemoryBytes int
	OutputBytes int
}

// A kind says what a message of the child means.
type kind string

const (
	kindCall        kind = "call"          // The script calls the tool Name, with the arguments in Text.
	kindLog         kind = "log"           // Text is a line of console.log.
	kindMedia       kind = "media"         // Text is the base64 of an image or audio, as Name says.
	kindReturn      kind = "return"        // Text is the returned value.
	kindThrow       kind = "throw"         // Text describes the exception that ended the script.
	kindOutOfMemory kind = "out-of-memory" // The exception was the engine's own, for lack of memory.
	kindIdle        kind = "idle"          // The script can't go on before a call is answered.
)

// A message is one line from the child. The calls are numbered from 1, in the order of their messages.
type message struct {
	Kind     kind
	Name     string `json:",omitempty"`
	Text     string `json:",omitempty"`
	MIMEType string `json:",omitempty"`
	Raw      bool   `json:",omitempty"` // whether a call asks for the whole MCP result
	Line     int    `json:",omitempty"` // where the script threw, or 0 if that is unknown
}
