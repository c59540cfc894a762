// Retires, keeps or hurries a node by its label.
package main

import (
	"fmt"
	"time"

	"mortise"
)

const schema = `{
	"type": "object",
	"properties": {"label": {"type": "string", "description": "The node label to read."}},
	"required": ["label"],
	"additionalProperties": false,
	"examples": [{"label": "lifecycle"}]
}`

type lifecycle struct {
	Label string `json:"label"`
}

var (
	_ mortise.Proposer = lifecycle{}
	_ mortise.Vetoer   = lifecycle{}
	_ mortise.Scorer   = lifecycle{}
)

func init() {
	mortise.Export(mortise.Plugin[lifecycle]{
		Name:      "lifecycle",
		Version:   "0.1.0",
		Summary:   "Retires, keeps or hurries a node by its label",
		Schema:    schema,
		Configure: configure,
	})
}

func configure(settings lifecycle, registration mortise.Registration) (mortise.Policy, error) {
	if settings.Label == "" {
		return nil, mortise.SettingError{Pointer: "/label", Message: "the label cannot be empty"}
	}
	registration.Propose("Retired")
	registration.Veto("Drifted")
	registration.Veto("Underutilized")
	registration.Score()
	return settings, nil
}

func (l lifecycle) says(node mortise.Node, wanted string) bool {
	value, _ := node.Label(l.Label)
	return value == wanted
}

func (l lifecycle) Reasons(_ mortise.Evaluation, node mortise.Node, proposals mortise.Proposals) error {
	if l.says(node, "retire") {
		proposals.Propose("Retired", "its label says retire")
	}
	return nil
}

func (l lifecycle) Veto(_ mortise.Evaluation, node mortise.Node, reason string, ruling mortise.Ruling) error {
	if l.says(node, "keep") {
		mortise.Debug(fmt.Sprintf("holding %s for %s", node.Name(), reason))
		ruling.Deny("its label says keep", time.Time{})
	}
	return nil
}

func (l lifecycle) Score(_ mortise.Evaluation, node mortise.Node, _ string, rating mortise.Rating) error {
	if l.says(node, "first") {
		rating.Set(50)
	}
	return nil
}

// The host calls the hooks, and never this.
func main() {}
