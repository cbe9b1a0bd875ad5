package config

import (
	"slices"
	"strings"
	"time"
)

// DefaultLimits returns the limits that hold where talaria.limits sets none.
func DefaultLimits() Limits {
	return Limits{
		MessageBytes:  64 << 20,
		ListPages:     1_000,
		ListItems:     10_000,
		QueuedCalls:   256,
		OpenCalls:     256,
		Request:       time.Minute,
		DatabaseGrace: 5 * time.Minute,
		Sessions:      10_000,
		SessionIdle:   time.Hour,
		FirstListWait: 10 * time.Second,
		Drain:         10 * time.Second,
	}
}

// readSettings reads the talaria block. Each key is read in a scope of its
// own, so that a mistake stops only what that key governs.
func (l *loader) readSettings(talaria field) {
	all := l.newSectionReader("")
	for _, f := range all.entries(talaria, Error) {
		s := l.newSectionReader("")
		only := field{path: talaria.path, kind: mapping, children: []field{f}}
		switch {
		case f.key == "http":
			s.readHTTP(f)
			s.publishForHTTP()
		case f.key == "messaging":
			// readMessaging reads it, but what slid into it from another block must not be lost.
			if all.reportNestedRestriction(f); hasHTTPSetting(f) {
				s.report(Error, f.line, "an HTTP setting is mis-indented under talaria.messaging", "it belongs under talaria.http")
				s.publishForHTTP()
			}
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
		}
	}
	if talaria.kind != null && talaria.kind != mapping || len(talaria.all("http")) > 1 {
		l.cfg.HTTP.Off = all.firstError().reason()
	}
	all.publishForAllServers()
}

// hasHTTPSetting reports whether f is, or holds, something meant for talaria.http.
func hasHTTPSetting(f field) bool {
	return Suggest(f.key, strings.Fields(httpKeys+" http")) != "" || slices.ContainsFunc(f.children, hasHTTPSetting)
}

func (s *sectionReader) publishForHTTP() {
	if p := s.firstError(); p != nil && s.cfg.HTTP.Off == "" {
		s.cfg.HTTP.Off = p.reason()
	}
	s.publish("serve --http admits nobody")
}

func (s *sectionReader) publishForAllServers() {
	if s.globalError == nil {
		s.globalError = s.firstError()
	}
	s.publish("every server stays off")
}

func (s *sectionReader) readLimits(f field) {
	keys := s.block(f, Warning, "message_bytes list_pages list_items queued_calls sessions session_idle_seconds first_list_seconds drain_seconds "+
		"open_calls calls_per_minute request_seconds database_grace_seconds")
	l := &s.cfg.Limits
	l.MessageBytes = s.count(keys["message_bytes"], l.MessageBytes)
	l.ListPages = s.count(keys["list_pages"], l.ListPages)
	l.ListItems = s.count(keys["list_items"], l.ListItems)
	l.QueuedCalls = s.count(keys["queued_calls"], l.QueuedCalls)
	l.OpenCalls = s.count(keys["open_calls"], l.OpenCalls)
	l.CallsPerMinute = s.count(keys["calls_per_minute"], l.CallsPerMinute)
	l.Request = s.seconds(keys["request_seconds"], l.Request)
	l.DatabaseGrace = s.secondsOrZero(keys["database_grace_seconds"], l.DatabaseGrace)
	l.Sessions = s.count(keys["sessions"], l.Sessions)
	l.SessionIdle = s.seconds(keys["session_idle_seconds"], l.SessionIdle)
	l.FirstListWait = s.secondsOrZero(keys["first_list_seconds"], l.FirstListWait)
	l.Drain = s.secondsOrZero(keys["drain_seconds"], l.Drain)
	if f.kind == mapping && hasHTTPSetting(f) {
		http := s.newSectionReader("")
		http.report(Error, f.line, "an HTTP setting is mis-indented under talaria.limits", "it belongs under talaria.http")
		http.publishForHTTP()
	}
}
