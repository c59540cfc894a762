apiVersion: v2
name: mortise
description: Makes an unmodified Karpenter follow sandboxed disruption policies
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
