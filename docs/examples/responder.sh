#!/usr/bin/env bash
# Answers the questions of the plugin ask-first for the pods of one namespace.
#
#   responder.sh NAMESPACE COMMAND...
#
# COMMAND gets the pod's name and the reason, and does what must happen before the pod ends, such as
# a switchover. It may be run twice for one question. This needs `list` and `patch` on those pods.
set -uo pipefail
namespace=$1
shift

fields='{.metadata.name}|{.metadata.annotations.mortise/asked}|{.metadata.annotations.mortise/answer}'
while sleep 2; do
  kubectl get pods -n "$namespace" -l mortise/ask-first=true -o jsonpath="{range .items[*]}$fields{'\n'}{end}" |
    while IFS='|' read -r pod asked answer; do
      # A question reads: ID REASON until TIME
      read -r id reason _ <<<"$asked"
      [[ -z $id || $answer == "$id "* ]] && continue
      if "$@" "$pod" "$reason" </dev/null; then
        answer="$id done"
      else
        answer="$id failed: $1 ended with the status $?"
      fi
      kubectl annotate pod -n "$namespace" "$pod" --overwrite "mortise/answer=$answer"
    done
done
