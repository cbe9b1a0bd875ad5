// Package registry turns the listings of MCP servers into the one set of tools, prompts and
// resources that Talaria offers. It does no I/O of its own.
//
// # Building the registry
//
// [ParseItems] checks and repairs the definitions that a server lists, which make up its
// [Listing]. [NewBuiltin] makes a tool from a Go function. [Build] filters all of these, gives each
// a unique name, applies the guard's [Review], and returns an immutable [Snapshot] with an [Entry]
// for each.
//
// # Reading it
//
// A [Caller] has a [Scope], which says what its credential allows. [Snapshot.Lookup],
// [Snapshot.Visible] and [Snapshot.Locate] return only what a scope can see. A [View] says in
// which form one client is offered that.
//
// # Calls
//
// The package also defines the types that the hub, the gateway and the servers' connections share:
// a [Call], the [Handler] that answers it, the [Peer] that waits for it, and its caller's [Quota].
package registry
