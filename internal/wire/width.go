package wire

import "fmt"

// MaxMembers limits the members of each object that the protocol itself defines, such as a message,
// its params or its _meta. A member of an [Object] takes up to ten times the memory of its text, and
// this limit is what makes it safe to [Split] those objects.
//
// It does not apply to the data that the protocol carries, such as arguments, structured content or
// the values in _meta. Read those with [Lookup] or [EachMember].
const MaxMembers = 1024

// IsWide reports whether raw is an object of more than [MaxMembers] members.
func IsWide(raw []byte) bool { return HasMoreMembers(raw, MaxMembers) }

// HasMoreMembers reports whether raw is an object of more than limit members.
func HasMoreMembers(raw []byte, limit int) bool {
	count := 0
	for range rawMembers(raw) {
		count++
		if count > limit {
			return true
		}
	}
	return false
}

// checkWidth returns an error if one of the protocol's objects in a message, which must be valid JSON,
// has more than [MaxMembers] members.
func checkWidth(message []byte) error {
	_, err := skipLimited(skipSeparators(message), "the message")
	return err
}

// skipLimited checks the value at the start of b, and returns the text from the next value on. The
// value belongs to the protocol, and name is the member that holds it.
func skipLimited(b []byte, name string) (rest []byte, err error) {
	if b[0] != '{' && b[0] != '[' {
		_, rest = cutValue(b)
		return rest, nil
	}
	rest = skipSeparators(b[1:])
	for count := 1; rest[0] != '}' && rest[0] != ']'; count++ {
		child := name // An array's elements go by the array's name.
		if b[0] == '{' {
			if count > MaxMembers {
				return nil, fmt.Errorf("%s has more than %d members, which is the limit for an object of the protocol", name, MaxMembers)
			}
			var quoted []byte
			quoted, rest = cutValue(rest)
			child = limitedMember(name, memberName(quoted))
		}
		if child == "" {
			_, rest = cutValue(rest)
			continue
		}
		rest, err = skipLimited(rest, child)
		if err != nil {
			return nil, err
		}
	}
	return skipSeparators(rest[1:]), nil
}

// limitedMember returns what to call a member of the object named parent, if [MaxMembers] applies to
// its value. Otherwise it returns "". A member that any package splits must be listed here, unless
// that package limits its size in another way.
func limitedMember(parent, name string) string {
	var limited bool
	switch parent {
	case "inputRequests", "inputResponses":
		return "a member of " + parent
	case "capabilities":
		return "a capability"
	case "a capability":
		return ""
	case "_meta":
		limited = name == MetaRelatedTask || name == MetaClientInfo || name == MetaServerInfo
	default:
		switch name {
		case "params", "result", "error", "_meta", "clientInfo", "serverInfo", "ref", "task", "notifications",
			"inputRequests", "inputResponses", "elicitations", "content", "contents", "messages", "resource":
			limited = true
		case "capabilities": // A client's are limited in bytes.
			limited = parent == "result"
		}
	}
	if !limited {
		return ""
	}
	return name
}
