// Package mortise is for writing a plugin for mortise: call [Export] from an init function.
//
// Everything that reads the cluster calls the host, so it runs only inside mortise. What a hook is
// given is valid until it returns. Where the interface has no time, the zero [time.Time] stands in.
package mortise

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
)

// Plugin describes a plugin whose settings decode into S.
type Plugin[S any] struct {
	Name    string
	Version string
	// Summary is one sentence on what it does.
	Summary string
	// Schema is a JSON Schema of the settings, which the host checks first. It may be empty.
	Schema string
	// Configure takes the settings or refuses them, and registers what the policy does with them.
	// Each planning pass calls it anew, so the policy may keep notes from one call to the next.
	Configure func(settings S, registration Registration) (Policy, error)
}

// Policy is a value that is a [Proposer], a [Vetoer], a [Scorer] or a [Preparer], or several of them.
// An error from a hook affects the node in hand. A panic voids all its answers in this plan.
type Policy any

// Proposer proposes reasons to replace a node.
type Proposer interface {
	// Reasons is called once for each managed node that is not leaving.
	Reasons(evaluation Evaluation, node Node, proposals Proposals) error
}

// Vetoer holds nodes back.
type Vetoer interface {
	// Veto is called for each candidate in picking order. Saying nothing allows the disruption.
	Veto(evaluation Evaluation, node Node, reason string, ruling Ruling) error
}

// Scorer orders the candidates.
type Scorer interface {
	// Score rates a candidate from -100 to 100. A higher score goes sooner.
	Score(evaluation Evaluation, node Node, reason string, rating Rating) error
}

// Preparer says what must happen before a node goes.
type Preparer interface {
	// Prepare is called in every plan for a node that is picked or leaving. It lists all the steps.
	Prepare(evaluation Evaluation, node Node, reason string, checklist Checklist) error
}

// SettingError refuses one setting, so that the operator is shown its line.
type SettingError struct {
	// Pointer is a JSON pointer into the settings, such as /rules/0/score.
	Pointer string
	Message string
}

func (e SettingError) Error() string {
	return e.Message
}

var exported struct {
	describe  func(Description)
	configure func(string, Registration) (Policy, error)
	policy    Policy
}

// Export makes this the plugin of the program.
func Export[S any](plugin Plugin[S]) {
	exported.describe = func(description Description) {
		description.Identify(plugin.Name, plugin.Version)
		description.Summary(plugin.Summary)
		if plugin.Schema != "" {
			description.SettingsSchema(plugin.Schema)
		}
	}
	exported.configure = func(text string, registration Registration) (Policy, error) {
		var settings S
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&settings); err != nil {
			return nil, err
		}
		return plugin.Configure(settings, registration)
	}
}

// Text returns the string at a pointer.
func (r Fact) Text(pointer string) (text string, ok bool) {
	value, _ := r.Get(pointer)
	text, ok = value.(string)
	return text, ok
}

// Number returns the number at a pointer, whole or not.
func (r Fact) Number(pointer string) (number float64, ok bool) {
	value, _ := r.Get(pointer)
	if whole, ok := value.(int64); ok {
		return float64(whole), true
	}
	number, ok = value.(float64)
	return number, ok
}

//go:wasmexport mortise:plugin/plugin@VERSION#describe
func describe(handle uint32) {
	defer reportPanic()
	defer dropDescription(handle)
	if exported.describe == nil {
		panic("no init function calls mortise.Export")
	}
	exported.describe(Description{handle})
}

//go:wasmexport mortise:plugin/plugin@VERSION#configure
func configure(start, length, handle uint32) uint32 {
	defer reportPanic()
	defer dropRegistration(handle)
	policy, err := exported.configure(copyString(start, length), Registration{handle})
	if setting := (SettingError{}); errors.As(err, &setting) {
		Registration{handle}.Blame(setting.Pointer)
	}
	exported.policy = policy
	return answer(err)
}

//go:wasmexport mortise:plugin/reasons@VERSION#reasons
func reasons(evaluation, node, proposals uint32) uint32 {
	defer dropProposals(proposals)
	return ask(evaluation, node, "Reasons", func(policy Proposer) error {
		return policy.Reasons(Evaluation{evaluation}, Node{node}, Proposals{proposals})
	})
}

//go:wasmexport mortise:plugin/veto@VERSION#veto
func veto(evaluation, node, start, length, ruling uint32) uint32 {
	defer dropRuling(ruling)
	return ask(evaluation, node, "Veto", func(policy Vetoer) error {
		return policy.Veto(Evaluation{evaluation}, Node{node}, copyString(start, length), Ruling{ruling})
	})
}

//go:wasmexport mortise:plugin/score@VERSION#score
func score(evaluation, node, start, length, rating uint32) uint32 {
	defer dropRating(rating)
	return ask(evaluation, node, "Score", func(policy Scorer) error {
		return policy.Score(Evaluation{evaluation}, Node{node}, copyString(start, length), Rating{rating})
	})
}

//go:wasmexport mortise:plugin/prepare@VERSION#prepare
func prepare(evaluation, node, start, length, checklist uint32) uint32 {
	defer dropChecklist(checklist)
	return ask(evaluation, node, "Prepare", func(policy Preparer) error {
		return policy.Prepare(Evaluation{evaluation}, Node{node}, copyString(start, length), Checklist{checklist})
	})
}

// Every hook is exported, so ask checks that the policy has the method of the hook H.
func ask[H any](evaluation, node uint32, method string, call func(H) error) uint32 {
	defer reportPanic()
	defer dropEvaluation(evaluation)
	defer dropNode(node)
	policy, ok := exported.policy.(H)
	if !ok {
		return answer(fmt.Errorf("Configure returned a %T, which is no %v; check the signature of its %s, and whether that needs a pointer", exported.policy, reflect.TypeFor[H](), method))
	}
	return answer(call(policy))
}

// The host has copied the message by the time that scratch memory is used again.
func answer(err error) uint32 {
	if err != nil {
		storeString(returned+4, err.Error())
	}
	*pointerTo[bool](returned) = err != nil
	freeScratch()
	return returned
}

// reportPanic tells the host of a panic. Go's own report begins with a sleep, which the host refuses.
func reportPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok || !strings.Contains(file, "runtime/") {
			LastWords(fmt.Sprintf("panic at %s:%d: %v", file, line, cause))
			os.Exit(2)
		}
	}
}
