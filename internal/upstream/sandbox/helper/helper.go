// Package helper is the part of the sandbox that runs in the child on Linux. Package sandbox works out a
// [Plan], and starts this program again with it. An init function then takes over that process.
//
// Go initializes a package only after those that it imports. So this one imports little, and takes over
// before most of the program's other packages have spent time and memory on their own initialization.
package helper

// Self is the link through which a process on Linux can run its own executable.
const Self = "/proc/self/exe"

// These are the first versions of Landlock's ABI that control each kind of access.
const (
	ABIRename       = 2
	ABITruncate     = 3
	ABIDeviceIoctl  = 5
	ABIScopes       = 6 // signals and abstract Unix sockets
	ABINamedSockets = 9
)

// A RuleKind is what a rule does with its path. Of two rules for one path, the greater kind wins.
type RuleKind int

// The kinds of rules.
const (
	Link RuleKind = iota + 1 // a symbolic link on the way to another rule's path
	Read
	Write
	Hide
)

// A Rule applies to a path and all below it, except where a deeper rule applies.
type Rule struct {
	Path   string // passes through no symbolic link
	Kind   RuleKind
	Target string `json:",omitempty"` // of a link
}

// A Plan tells the helper what to set up.
type Plan struct {
	Namespaces bool
	ABI        int // the version of Landlock to use, or 0
	AllHosts   bool
	Rules      []Rule
	// Listeners are opened inside the network namespace, and sent in order over the child's descriptor 3.
	Listeners []Listener
	Hosts     string // the text of /etc/hosts, or "" for the system's
	Program   string
	Dir       string
}

// A Listener is an IPv4 address and a TCP port.
type Listener struct {
	Address [4]byte
	Port    int
}
