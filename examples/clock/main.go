// Clock shows how to add a Go function to Talaria as a tool. It serves that tool on
// stdio, together with the tools of a config's MCP servers. From the root of the repository:
//
//	go run ./examples/clock -config examples/config.yaml
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"time"
	_ "time/tzdata"

	"github.com/talaria-mcp/talaria"
)

// Talaria derives the tool's schemas from timeInput and timeOutput.
type timeInput struct {
	Zone string    `json:"zone" jsonschema:"an IANA time zone, such as Europe/Oslo"`
	At   time.Time `json:"at,omitzero" jsonschema:"the moment in RFC 3339 form, if not now"`
}

type timeOutput struct {
	Time    time.Time `json:"time"`
	Weekday string    `json:"weekday"`
}

func localTime(_ context.Context, q timeInput) (timeOutput, error) {
	zone, err := time.LoadLocation(q.Zone)
	if err != nil {
		return timeOutput{}, err
	}
	if q.At.IsZero() {
		q.At = time.Now()
	}
	there := q.At.In(zone)
	return timeOutput{there, there.Weekday().String()}, nil
}

func main() {
	config := flag.String("config", "", "read this `file` in place of the home's config.yaml")
	flag.Parse()
	if err := serve(*config); err != nil {
		log.Fatal(err)
	}
}

func serve(config string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	hub, err := talaria.Open(talaria.Options{Config: config, Log: os.Stderr})
	if err != nil {
		return err
	}
	defer hub.Close()
	tool := talaria.Func{Name: "local_time", Description: "Tell the time and weekday in a time zone", ReadOnly: true}
	if err := talaria.Register(hub, tool, localTime); err != nil {
		return err
	}
	return hub.ServeStdio(ctx, os.Stdin, os.Stdout)
}
