package app

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/control"
)

// A hello is the first message on a connection to the background gateway, and a welcome is its answer.
// MCP follows. After an upgrade, a client of one release may reach a gateway of a later one, so members
// may be added to these two but not changed.
type (
	hello struct {
		Environ    []string     `json:"environ"`
		Folder     string       `json:"folder"`
		ManagedDir string       `json:"managed_dir"`
		ParentPID  int          `json:"parent_pid"`
		Parent     string       `json:"parent"` // see [registry.Caller.Process]
		View       ViewSettings `json:"view"`
		// Console asks for a link to the console, in place of serving MCP.
		Console bool `json:"console,omitempty"`
	}
	welcome struct {
		Refusal string `json:"refusal,omitempty"` // why the gateway can't serve this client
		Link    string `json:"link,omitempty"`    // signs a browser in to the console
	}
)

const (
	maxHelloBytes = 4 << 20
	// helloTimeout limits the exchange of a hello and its welcome.
	helloTimeout = 10 * time.Second
)

// A refusedError is the reason that a gateway gave for not serving a client.
type refusedError struct{ error }

// greet sends a hello and reads the welcome.
func greet(conn net.Conn, h hello) (w welcome, err error) {
	err = conn.SetDeadline(time.Now().Add(helloTimeout))
	if err == nil {
		err = json.NewEncoder(conn).Encode(h)
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxHelloBytes)).Decode(&w)
	}
	if err == nil && w.Refusal != "" {
		err = refusedError{errors.New(w.Refusal)}
	}
	if err != nil {
		return w, err
	}
	return w, conn.SetDeadline(time.Time{})
}

func sharedAddress(cfg *config.Config) control.SharedAddress {
	return control.SharedAddressOf(cfg.Home, configID(cfg))
}
