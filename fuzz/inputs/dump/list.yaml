apiVersion: v1
items:
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: a}
  spec: {maxUnavailable: 10%, selector: {matchLabels: {app: a}}}
# a comment
- &pod
  apiVersion: v1
  kind: Pod
  metadata:
    name: a
    annotations:
      script: |
        - a && b
  spec: {}
- *pod
kind: List
---
{"apiVersion": "v1", "kind": "EventList", "items": [{"metadata": {"name": "e"}, "reason": "DisruptionTerminating", "message": "Disrupting Node: Drifted", "involvedObject": {"kind": "Node", "name": "n"}, "lastTimestamp": "2027-03-10T11:00:00Z"}]}
...
