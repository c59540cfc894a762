// Logs what each function of the interface returns. The test writes calls.go from wit/.
package main

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"mortise"
)

type conformance struct {
	Node string `json:"node"`
}

// What the calls are made on and with.
type given struct {
	evaluation    mortise.Evaluation
	node          mortise.Node
	pool          mortise.Pool
	rollout       mortise.Rollout
	trouble       mortise.Trouble
	command       mortise.Command
	launch        mortise.Launch
	pod           mortise.Pod
	disruption    mortise.Disruption
	fact          mortise.Fact
	window        mortise.Window
	selector      mortise.Selector
	query         mortise.PodQuery
	time, horizon time.Time
	duration      time.Duration
}

func init() {
	mortise.Export(mortise.Plugin[conformance]{Name: "policy", Version: "0.1.0", Configure: configure})
}

func configure(settings conformance, registration mortise.Registration) (mortise.Policy, error) {
	if settings.Node == "" {
		return nil, mortise.SettingError{Pointer: "/node", Message: "name a node"}
	}
	registration.Propose("Conformed")
	registration.Veto("Drifted")
	registration.Score()
	registration.Prepare("Drifted")
	registration.StartSuccessors()
	registration.AskOwners()
	for _, field := range []string{"pod:/spec/priority", "node:/spec/providerID", "nodepool:/metadata/name"} {
		registration.ReadField(field)
	}
	say("read-fact")(registration.ReadFact("prices"))
	registration.ReadFact("broken")
	registration.RememberTroubles(5 * time.Minute)
	return settings, nil
}

func (conformance) Reasons(evaluation mortise.Evaluation, node mortise.Node, proposals mortise.Proposals) (err error) {
	switch node.Name() {
	case "proposed":
		proposals.Propose("Conformed", "déjà vu")
	case "failing":
		err = errors.New("it fails here")
	case "crashing":
		panic("it crashes here")
	case "uninformed":
		_, err = evaluation.Fact("broken")
	default:
		proposals.AskAgainAt(evaluation.Now().Add(10 * time.Minute))
	}
	return err
}

func (c conformance) Score(evaluation mortise.Evaluation, node mortise.Node, _ string, rating mortise.Rating) error {
	if node.Name() == c.Node {
		rating.Set(-7)
	}
	rating.AskAgainAt(evaluation.Now().Add(10 * time.Minute))
	return nil
}

func (conformance) Prepare(evaluation mortise.Evaluation, node mortise.Node, reason string, checklist mortise.Checklist) error {
	if node.Name() == "prepared" {
		pod := node.Pods(mortise.NewPodQuery())[0]
		checklist.Cordon()
		checklist.Wait("it goes for "+reason, time.Minute)
		checklist.WaitFor(pod, time.Minute)
		checklist.Ask(pod, time.Minute)
		checklist.StartSuccessor(pod, time.Second, time.Minute)
		checklist.AskAgainAt(evaluation.Now().Add(10 * time.Minute))
	}
	return nil
}

func (c conformance) Veto(evaluation mortise.Evaluation, node mortise.Node, _ string, ruling mortise.Ruling) error {
	now := evaluation.Now()
	if node.Name() == "stopped" {
		ruling.Stop("it is stopped")
		ruling.AskAgainAt(now.Add(10 * time.Minute))
		mortise.Warn("it warns")
	}
	if node.Name() != c.Node {
		return nil
	}
	g := given{evaluation: evaluation, node: node, time: now, horizon: now.Add(24 * time.Hour), duration: 90 * time.Minute}
	g.selector, g.query = mortise.NewSelector(), mortise.NewPodQuery()
	g.pool, _ = node.Pool()
	g.rollout, _ = g.pool.Rollout()
	g.fact, _ = evaluation.Fact("prices")
	g.window, _ = mortise.ParseWindow("0 1 * * *", time.Hour, "Europe/Berlin")
	g.trouble, g.pod, g.disruption = g.rollout.Troubles()[0], node.Pods(g.query)[0], evaluation.History()[0]
	g.command, _ = evaluation.Command(node, "Drifted")
	g.launch = g.command.Launches()[0]
	// Nothing that the host hands over may be the collector's to free.
	runtime.GC()
	all(g)
	price, _ := g.fact.Number("/price")
	ruling.Deny(fmt.Sprint("it costs ", price), now.Add(time.Minute))
	return nil
}

// The last of several results says whether the others count.
func say(call string) func(...any) {
	return func(results ...any) {
		if last := len(results) - 1; last > 0 {
			if err, ok := results[last].(error); ok {
				results = []any{"error", err.Error()}
			} else if results[last] == false {
				results = nil
			} else {
				results = results[:last]
			}
		}
		mortise.Debug(call + " = " + strings.Join(flat(results), "|"))
	}
}

// The scalars in a value, which look alike in every language.
func flat(value any) (scalars []string) {
	switch value := value.(type) {
	case nil:
		return nil
	case time.Time:
		if value.IsZero() {
			return nil
		}
		return flat(value.Unix())
	case time.Duration:
		return flat(int64(value.Seconds()))
	case interface{ Name() string }:
		return flat(value.Name())
	case mortise.Condition:
		return flat([]any{value.Status, value.Reason, value.Since})
	case mortise.Owner:
		return []string{value.APIVersion, value.Kind, value.Name}
	case mortise.Taint:
		return []string{value.Key, value.Value, value.Effect}
	case mortise.Items:
		return flat([]any{"items", int(value)})
	case mortise.Members:
		return flat([]any{"members", int(value)})
	case map[string]string:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			scalars = append(scalars, key, value[key])
		}
		return scalars
	}
	switch reflected := reflect.ValueOf(value); reflected.Kind() {
	case reflect.Struct:
		return []string{"handle"}
	case reflect.Slice:
		for _, item := range reflected.Seq2() {
			scalars = append(scalars, flat(item.Interface())...)
		}
		return scalars
	}
	return []string{fmt.Sprint(value)}
}

func main() {}
