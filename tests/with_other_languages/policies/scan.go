// Looks at every pod, in the plainest way.
package main

import (
	"time"

	"mortise"
)

type scan struct{}

func init() {
	mortise.Export(mortise.Plugin[scan]{Name: "scan", Version: "0.1.0", Configure: configure})
}

func configure(settings scan, registration mortise.Registration) (mortise.Policy, error) {
	registration.Veto("Drifted")
	return settings, nil
}

func (scan) Veto(_ mortise.Evaluation, node mortise.Node, _ string, ruling mortise.Ruling) error {
	for _, pod := range node.Pods(mortise.NewPodQuery()) {
		if app, _ := pod.Label("app"); pod.Namespace() == "default" && app == "db" {
			ruling.Deny("it runs a database", time.Time{})
		}
	}
	return nil
}

func main() {}
