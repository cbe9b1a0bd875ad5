package config

import (
	"slices"
	"strings"
	"time"
)

// DefaultLimits returns the limits that hold where talaria.limits sets none.
func DefaultLimits() Limits {
	return Limits{
		MessageBytes:    64 << 20,
		ListPages:       1_000,
		ListItems:       10_000,
		QueuedCalls:     256,
		OpenCalls:       256,
		Request:         time.Minute,
		AccessToken:     time.Hour,
		DatabaseGrace:   5 * time.Minute,
		Sessions:        10_000,
		SessionIdle:     time.Hour,
		HTTPConnections: 16_000,
		Connections:     256,
		ConnectionIdle:  30 * time.Minute,
		FirstListWait:   10 * time.Second,
		FlowIdle:        24 * time.Hour,
		Drain:           10 * time.Second,
		Script: ScriptLimits{
			Time: 2 * time.Minute, MemoryBytes: 128 << 20, Calls: 1_000, OutputBytes: 64 << 10, MediaBytes: 16 << 20, PerCaller: 4, Total: 16,
		},
	}
}

// readSettings reads the talaria block. Keys that govern one feature get a reader of their own, so
// that an error turns off only that feature. Any other error keeps every server off.
func (l *loader) readSettings(talaria field) {
	all := l.newSectionReader("")
	for _, f := range all.entries(talaria, Error) {
		s := l.newSectionReader("")
		// only is the talaria block reduced to this one key.
		only := field{path: talaria.path, kind: mapping, children: []field{f}}
		switch {
		case f.key == "http":
			s.readHTTP(f)
			s.publishForHTTP()
		case f.key == "messaging":
			// readMessaging reads this block. Here it is only checked for restrictions that belong
			// in other blocks.
			all.reportNestedRestriction(f)
			if hasHTTPSetting(f) {
				s.report(Error, f.line, "an HTTP setting is mis-indented under talaria.messaging", "it belongs under talaria.http")
				s.publishForHTTP()
			}
		case f.key == "projects":
			// listProjects reads this block.
		case f.key == "services":
			// readServices reads this block.
			all.reportNestedRestriction(f)
		case f.key == "traces":
			if !all.reportNestedRestriction(f) {
				s.readTraces(f)
			}
		case f.key == "scan" || f.key == "pin":
			s.readGuard(&l.defaults.Guard, s.block(only, Error, talariaKeys))
			if p := s.firstError(); p != nil {
				l.defaultErrors[f.key] = *p
			}
			s.publish("servers without their own " + f.key + " key stay off")
		case !slices.Contains(strings.Fields(talariaKeys), f.key) && hasHTTPSetting(f):
			s.report(Error, f.line, f.path+" is misspelt or mis-indented", "HTTP settings belong under talaria.http")
			s.publishForHTTP()
		default:
			keys := all.block(only, Error, talariaKeys)
			all.readInheritable(&l.defaults, keys)
			all.readLimits(keys["limits"])
			if f.key == "activity" {
				all.readActivity(f)
			}
			l.cfg.Notifications = all.boolean(keys["notifications"], Warning, l.cfg.Notifications)
			l.secretSources = all.boolean(keys["secret_sources"], Warning, l.secretSources)
		}
	}
	if talaria.kind != null && talaria.kind != mapping || len(talaria.all("http")) > 1 {
		l.cfg.HTTP.Off = all.firstError().reason()
	}
	l.readServices(talaria)
	all.publishForAllServers()
}

// hasHTTPSetting reports whether f is, or contains, a key that resembles talaria.http or one of its
// keys.
func hasHTTPSetting(f field) bool {
	return Suggest(f.key, strings.Fields(httpKeys+" http")) != "" || slices.ContainsFunc(f.children, hasHTTPSetting)
}

// publishForHTTP publishes the problems. If one is an error, serve --http stays off.
func (s *sectionReader) publishForHTTP() {
	if p := s.firstError(); p != nil && s.cfg.HTTP.Off == "" {
		s.cfg.HTTP.Off = p.reason()
	}
	s.publish("serve --http admits nobody")
}

// publishForAllServers publishes the problems. If one is an error, every server stays off.
func (s *sectionReader) publishForAllServers() {
	if s.globalError == nil {
		s.globalError = s.firstError()
	}
	s.publish("every server stays off")
}

// limitKeys are the keys of talaria.limits. Each has a row in docs/limits.md.
const limitKeys = "message_bytes list_pages list_items queued_calls sessions session_idle_seconds first_list_seconds drain_seconds " +
	"open_calls calls_per_minute request_seconds database_grace_seconds access_token_seconds http_connections " +
	"connections connection_idle_seconds in_flight_bytes total_in_flight_bytes flow_idle_seconds " +
	"script_seconds script_memory_bytes script_calls script_output_bytes script_media_bytes scripts total_scripts"

func (s *sectionReader) readLimits(f field) {
	keys := s.block(f, Warning, limitKeys)
	limits := &s.cfg.Limits
	limits.MessageBytes = s.count(keys["message_bytes"], limits.MessageBytes)
	limits.ListPages = s.count(keys["list_pages"], limits.ListPages)
	limits.ListItems = s.count(keys["list_items"], limits.ListItems)
	limits.QueuedCalls = s.count(keys["queued_calls"], limits.QueuedCalls)
	limits.OpenCalls = s.count(keys["open_calls"], limits.OpenCalls)
	limits.CallsPerMinute = s.count(keys["calls_per_minute"], limits.CallsPerMinute)
	limits.Request = s.seconds(keys["request_seconds"], limits.Request)
	limits.DatabaseGrace = s.secondsOrZero(keys["database_grace_seconds"], limits.DatabaseGrace)
	limits.AccessToken = s.seconds(keys["access_token_seconds"], limits.AccessToken)
	limits.Sessions = s.count(keys["sessions"], limits.Sessions)
	limits.SessionIdle = s.seconds(keys["session_idle_seconds"], limits.SessionIdle)
	limits.HTTPConnections = s.count(keys["http_connections"], limits.HTTPConnections)
	limits.Connections = s.count(keys["connections"], limits.Connections)
	limits.ConnectionIdle = s.seconds(keys["connection_idle_seconds"], limits.ConnectionIdle)
	limits.InFlightBytes = s.count(keys["in_flight_bytes"], 0)
	limits.TotalInFlightBytes = s.count(keys["total_in_flight_bytes"], 0)
	limits.FirstListWait = s.secondsOrZero(keys["first_list_seconds"], limits.FirstListWait)
	limits.FlowIdle = s.seconds(keys["flow_idle_seconds"], limits.FlowIdle)
	limits.Drain = s.secondsOrZero(keys["drain_seconds"], limits.Drain)
	script := &limits.Script
	script.Time = s.seconds(keys["script_seconds"], script.Time)
	script.MemoryBytes = s.count(keys["script_memory_bytes"], script.MemoryBytes)
	script.Calls = s.count(keys["script_calls"], script.Calls)
	script.OutputBytes = s.count(keys["script_output_bytes"], script.OutputBytes)
	script.MediaBytes = s.count(keys["script_media_bytes"], script.MediaBytes)
	script.PerCaller = s.count(keys["scripts"], script.PerCaller)
	script.Total = s.count(keys["total_scripts"], script.Total)
	if f.kind == mapping && hasHTTPSetting(f) {
		http := s.newSectionReader("")
		http.report(Error, f.line, "an HTTP setting is mis-indented under talaria.limits", "it belongs under talaria.http")
		http.publishForHTTP()
	}
}
