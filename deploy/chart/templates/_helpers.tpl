{{- define "mortise.name" -}}
{{- if contains "mortise" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-mortise{{ end -}}
{{- end }}

{{- define "mortise.selector" -}}
app.kubernetes.io/name: mortise
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/component: controller
{{- end }}

{{- define "mortise.labels" -}}
app.kubernetes.io/name: mortise
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A role of the given kind with its rules, bound to an account or to subjects. */}}
{{- define "mortise.grant" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  {{- include "mortise.grantMetadata" . | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
{{- if or .account .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- include "mortise.grantMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects: {{ .subjects | default (list (dict "kind" "ServiceAccount" "name" .account "namespace" .root.Release.Namespace)) | toJson }}
{{- end }}
{{- end }}

{{- define "mortise.grantMetadata" -}}
name: {{ .name }}
{{- with .namespace }}
namespace: {{ . | quote }}
{{- end }}
labels:
  {{- include "mortise.labels" .root | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the controller's pods and the Jobs have in common. */}}
{{- define "mortise.podSpec" -}}
securityContext:
  {{- if .Values.podSecurityContext }}
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
  {{- else }}
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
  {{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
affinity:
  {{- if .Values.affinity }}
  {{- toYaml .Values.affinity | nindent 2 }}
  {{- else }}
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "mortise.selector" . | nindent 14 }}
  {{- end }}
{{- end }}

{{- define "mortise.container" -}}
name: mortise
{{- $image := .Values.image }}
image: {{ print $image.repository (empty $image.digest | ternary (print ":" ($image.tag | default .Chart.AppVersion)) (print "@" $image.digest)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  {{- if .Values.securityContext }}
  {{- toYaml .Values.securityContext | nindent 2 }}
  {{- else }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  {{- end }}
{{- end }}

{{/* It is not empty if a plugin of the config is one of `bundled` or is allowed to prepare nodes, or if a policy may be. */}}
{{- define "mortise.hasPlugin" -}}
{{- if .root.Values.policiesMovePods }}yes{{ end }}
{{- range .root.Values.config.plugins }}
{{- if or (has .use $.bundled) (and (not (hasPrefix "builtin:" (toString .use))) (has "prepare" (.allow | default list))) }}yes{{ end }}
{{- end }}
{{- end }}

{{- define "mortise.startsSuccessors" -}}
{{- include "mortise.hasPlugin" (dict "root" . "bundled" (list "builtin:start-first")) }}
{{- end }}

{{/* The upgrade that removes such a plugin keeps the right, so that its last steps can be undone. */}}
{{- define "mortise.writesPods" -}}
{{- if .Values.enforce }}{{ include "mortise.hasPlugin" (dict "root" . "bundled" (list "builtin:start-first" "builtin:ask-first")) }}{{ end }}
{{- if .Capabilities.APIVersions.Has "policy.mortise/v1/Gate" }}
{{- if (lookup "policy.mortise/v1" "Gate" "" "mortise").guard }}yes{{ end }}
{{- end }}
{{- end }}
