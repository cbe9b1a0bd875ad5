package messaging

import (
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

// An allowList is the entries of one or more of Hermes's comma lists.
type allowList []string

func (a *account) readAllowList(variables ...string) (all allowList) {
	for _, variable := range variables {
		for entry := range strings.SplitSeq(a.variables.Getenv(variable), ",") {
			entry = strings.TrimPrefix(strings.TrimSpace(entry), "+")
			if entry != "" {
				all = append(all, entry)
			}
		}
	}
	return all
}

// contains reports whether the list has one of ids in so many words.
func (l allowList) contains(ids ...string) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return id != "*" && slices.Contains(l, strings.TrimPrefix(id, "+")) })
}

func (l allowList) allows(ids ...string) bool { return slices.Contains(l, "*") || l.contains(ids...) }

// allowsGroupsByID marks Signal, whose GROUP_ALLOWED_USERS holds the only groups that are heard.
func (a *account) allowsGroupsByID() bool { return a.kind.Name == "signal" }

// allowedUsers returns who may write in a type of chat.
func (a *account) allowedUsers(in platform.ChatType) allowList {
	users := a.readAllowList(a.variable("ALLOWED_USERS"), "GATEWAY_ALLOWED_USERS")
	if in != platform.Direct && !a.allowsGroupsByID() {
		users = append(users, a.readAllowList(a.variable("GROUP_ALLOWED_USERS"))...)
	}
	return users
}

func (a *account) allowedRoles() allowList { return a.readAllowList(a.variable("ALLOWED_ROLES")) }

// openChats are the groups in which everyone is heard.
func (a *account) openChats() allowList { return a.readAllowList(a.variable("GROUP_ALLOWED_CHATS")) }

func (a *account) allowsEveryone() bool {
	return a.variables.IsOn(a.variable("ALLOW_ALL_USERS")) || a.variables.IsOn("GATEWAY_ALLOW_ALL_USERS")
}

func (a *account) allowsNobody() bool {
	return !a.allowsEveryone() && len(a.allowedUsers(platform.Group))+len(a.allowedRoles())+len(a.openChats()) == 0
}

// excludingVariable returns the variable that keeps to some chats and leaves this one out, or "".
func (a *account) excludingVariable(chat platform.Chat) string {
	group, isGroup := strings.CutPrefix(chat.Chat, "group:")
	if groups := a.variable("GROUP_ALLOWED_USERS"); isGroup && a.allowsGroupsByID() && !a.readAllowList(groups).allows(chat.Chat, group) {
		return a.variables.FullName(groups)
	}
	for _, setting := range []string{"ALLOWED_CHANNELS", "ALLOWED_ROOMS"} {
		only := a.readAllowList(a.variable(setting))
		if chat.Type != platform.Direct && len(only) > 0 && !only.allows(chat.Chat, chat.Thread) {
			return a.variables.FullName(a.variable(setting))
		}
	}
	return ""
}

// listsSender reports whether a list names the sender, or a role of theirs. Only such a
// person may answer an approval: a chat that is open to all does not make all its judges.
func (a *account) listsSender(chat platform.Chat, sender platform.Sender) bool {
	users := a.allowedUsers(chat.Type)
	return users.contains(sender.ID) || users.contains(sender.Aliases...) || a.allowedRoles().contains(sender.Roles...)
}

func (a *account) allows(chat platform.Chat, sender platform.Sender) bool {
	if a.excludingVariable(chat) != "" {
		return false
	}
	if a.listsSender(chat, sender) || a.allowsEveryone() || a.allowedUsers(chat.Type).allows() {
		return true
	}
	return chat.Type != platform.Direct && a.openChats().allows(chat.Chat)
}
