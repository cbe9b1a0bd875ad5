// Package wire reads and writes MCP's JSON-RPC messages without decoding their
// payloads, so that big integers, key order and unknown fields are relayed unchanged.
//
// To receive, take the bytes of one message from a [LineReader] (stdio) or an
// [EventReader] (server-sent events), and pass them to [Parse]. To send, queue a
// [Message] in an [Outbox], or encode it with [Framing.Append].
//
// To read or edit a payload, split it into an [Object] with [Fields]:
//
//	params := wire.Fields(m.Params)
//	name := params.Text("name")
//	m.Params = params.WithText("name", "other").JSON()
//
// The package also defines the protocol's methods, error codes and HTTP headers, for
// both the handshake era (up to 2025-11-25) and the stateless era (2026-07-28).
package wire
