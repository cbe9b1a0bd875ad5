package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// An endpoint is a running gateway or relay that is measured, with stub servers behind it.
type endpoint struct {
	name, token string
	url         *url.URL
	pipe        *pipe // set in place of url for a gateway on stdio
	pid         int

	// These are set by inspect.
	prefix   string // what the gateway puts before the stub's tool names
	tools    int    // how many tools it lists
	lastTool string // the name that shows that a list is complete
}

// parseGateway parses the value of the -gateway flag, and accepts only a loopback address.
func parseGateway(value, token string) (endpoint, error) {
	name, address, _ := strings.Cut(value, "=")
	u, err := url.Parse(address)
	if err != nil {
		return endpoint{}, err
	}
	host, err := netip.ParseAddrPort(u.Host)
	if name == "" || u.Scheme != "http" || err != nil || !host.Addr().IsLoopback() {
		return endpoint{}, errors.New("write NAME=http://127.0.0.1:PORT/PATH; load stays on loopback")
	}
	return endpoint{name: name, token: token, url: u}, nil
}

var echoName = regexp.MustCompile(`"name":\s*"([^"]*)echo"`)

// inspect lists the gateway's tools, and sets prefix, tools and lastTool.
func (e *endpoint) inspect(stateless bool) error {
	c, err := dial(*e, stateless)
	if err != nil {
		return err
	}
	defer c.close()
	if _, err := c.request("tools/list", "", "", "echo"); err != nil {
		return err
	}
	match := echoName.FindSubmatch(c.body.Bytes())
	if match == nil {
		return errors.New("it does not list the stub's echo tool")
	}
	e.prefix = string(match[1])
	e.tools = bytes.Count(c.body.Bytes(), []byte(`"inputSchema"`))
	e.lastTool = "objects"
	if bytes.Contains(c.body.Bytes(), []byte(marker)) {
		e.lastTool = marker
	}
	return nil
}

// A client is one MCP session, which makes one request at a time. It writes HTTP directly to a
// socket in place of using http.Client, because any processor time that it uses is taken from
// the gateway being measured.
type client struct {
	endpoint
	stateless bool
	conn      net.Conn
	in        *bufio.Reader
	answered  chan struct{} // on stdio, signals that body holds the answer
	headers   string        // the header lines that every request has
	lastID    int64
	body      bytes.Buffer // the body of the latest response
}

const statelessMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`

// dial connects a client to e. In the handshake era it also initializes the session.
func dial(e endpoint, stateless bool) (c *client, err error) {
	c = &client{endpoint: e, stateless: stateless, answered: make(chan struct{}, 1)}
	if e.pipe == nil {
		c.conn, err = net.Dial("tcp", e.url.Host)
		if err != nil {
			return nil, err
		}
		c.in = bufio.NewReaderSize(c.conn, 64<<10)
	}
	if e.token != "" {
		c.headers = "Authorization: Bearer " + e.token + "\r\n"
	}
	if stateless {
		c.headers += "Mcp-Protocol-Version: 2026-07-28\r\n"
		return c, nil
	}
	header, err := c.request("initialize", "", `"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}`, "protocolVersion")
	if err == nil {
		c.headers += "Mcp-Protocol-Version: 2025-06-18\r\n"
		if session := header.Get("Mcp-Session-Id"); session != "" {
			c.headers += "Mcp-Session-Id: " + session + "\r\n"
		}
		_, err = c.send(http.MethodPost, "", `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// close ends the session, so that sessions do not accumulate in the gateway over the rounds.
func (c *client) close() {
	if strings.Contains(c.headers, "Mcp-Session-Id") {
		_, _ = c.send(http.MethodDelete, "", "") // a gateway need not allow it
	}
	if c.conn != nil {
		c.conn.Close()
	}
}

// openStream opens the client's stream of notifications, on a connection of its own.
func (c *client) openStream() (net.Conn, error) {
	conn, err := net.Dial("tcp", c.url.Host)
	if err != nil {
		return nil, err
	}
	if c.stateless {
		const listen = idPrefix + `0,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},` + statelessMeta + `}}`
		err = c.write(conn, http.MethodPost, "Mcp-Method: subscriptions/listen\r\n", listen)
	} else {
		err = c.write(conn, http.MethodGet, "", "")
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	status, err := bufio.NewReader(conn).ReadString('\n')
	if !strings.Contains(status, " 200 ") {
		conn.Close()
		return nil, errors.Join(err, fmt.Errorf("the stream was answered with %q", status))
	}
	return conn, nil
}

// write writes one HTTP request to conn. Each line of headers must end with CRLF.
func (c *client) write(conn net.Conn, method, headers, body string) error {
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	const format = "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n%s%sContent-Length: %d\r\n\r\n%s"
	_, err := fmt.Fprintf(conn, format, method, c.url.RequestURI(), c.url.Host, c.headers, headers, len(body), body)
	return err
}

// send sends one message, and reads its response into c.body.
func (c *client) send(method, headers, body string) (http.Header, error) {
	if c.pipe != nil {
		return nil, c.pipe.send(c, body)
	}
	if err := c.write(c.conn, method, headers, body); err != nil {
		return nil, err
	}
	res, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	c.body.Reset()
	_, err = c.body.ReadFrom(res.Body)
	return res.Header, err
}

// request sends a request whose params have the given raw members, and fails unless the answer
// contains want. name is the value for the Mcp-Name header, if any.
func (c *client) request(method, name, members, want string) (http.Header, error) {
	var headers string
	if c.stateless {
		headers, members = "Mcp-Method: "+method+"\r\n", strings.TrimPrefix(members+","+statelessMeta, ",")
		if name != "" {
			headers += "Mcp-Name: " + name + "\r\n"
		}
	}
	if c.pipe != nil {
		c.lastID = c.pipe.lastID.Add(1) // ids must be unique among the clients that share the pipe
	} else {
		c.lastID++
	}
	header, err := c.send(http.MethodPost, headers, fmt.Sprintf(`%s%d,"method":"%s","params":{%s}}`, idPrefix, c.lastID, method, members))
	// The search starts at the end, where the marker is. Searching a whole megabyte would add
	// the same time to every gateway, and so bring their ratios closer to 1.
	if err == nil && bytes.LastIndex(c.body.Bytes(), []byte(want)) < 0 {
		err = fmt.Errorf("the answer to %s lacks %q: %.300q", method, want, c.body.Bytes())
	}
	return header, err
}

func (c *client) call(tool, arguments, want string) error {
	name := c.prefix + tool
	_, err := c.request("tools/call", name, `"name":"`+name+`","arguments":`+arguments, want)
	return err
}
