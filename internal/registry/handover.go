package registry

import "fmt"

// A Handover is an offered name that leads to one tool before a change, and to another after it. A
// client that goes on calling the name would reach the other tool.
type Handover struct {
	Name       string `json:"name"`
	FromServer string `json:"from_server"`
	FromTool   string `json:"from_tool"`
	ToServer   string `json:"to_server"`
	// ToTool is "" if ToServer has not listed yet. That server gets the name if it has such a tool.
	ToTool string `json:"to_tool,omitempty"`
}

// String describes the handover for a person. It contains text from servers.
func (h Handover) String() string {
	from := fmt.Sprintf("%.200s:%.200s", h.FromServer, h.FromTool)
	if h.ToTool == "" {
		return fmt.Sprintf("the name %s may pass from %s to the server %.200s, whose tools are not known yet", h.Name, from, h.ToServer)
	}
	return fmt.Sprintf("the name %s passes from %s to %.200s:%.200s", h.Name, from, h.ToServer, h.ToTool)
}

// Handovers returns the names of tools in before that belong to other tools in after, in listing
// order. A held tool counts as having its name, because approving it takes no change of the config.
func Handovers(before, after *Snapshot) (handovers []Handover) {
	reserved := newReservedNames(Tool)
	for _, src := range after.sources {
		if src.Listing == nil {
			reserved.add(src)
		}
	}
	for _, from := range before.entries[Tool] {
		if !from.IsOfferedBy(before) || from.config == nil {
			continue
		}
		h := Handover{Name: from.Name, FromServer: from.Server, FromTool: from.Item.Name}
		if to := after.offered[Tool][from.Name]; to != nil {
			if to.Server != from.Server || to.Item.Name != from.Item.Name || to.Wrapper != from.Wrapper {
				h.ToServer, h.ToTool = to.Server, to.Item.Name
				handovers = append(handovers, h)
			}
			continue
		}
		// A server that has not listed can claim a plain name, but not one that a conflict has hashed.
		full := namespaceOf(from.config).fullName(from.Item.Name)
		claimant := reserved.holder(full)
		if claimant != nil && claimant.Config.Name != from.Server && from.Name == shorten(full, before.maxName) {
			h.ToServer = claimant.Config.Name
			handovers = append(handovers, h)
		}
	}
	return handovers
}
