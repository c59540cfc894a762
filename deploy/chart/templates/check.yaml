{{- /* Helm changes nothing until this Job has loaded the new config, with the new image and flags. */}}
{{- if .Values.checkConfig }}
{{- $name := print (include "mortise.name" .) "-check" }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
data:
  {{- include "mortise.configData" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  # The loss of its node says nothing of the config.
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata: {labels: {{ .Values.podLabels | toJson }}, annotations: {{ .Values.podAnnotations | toJson }}}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- /* A cloud gives a sidecar its identity by the account. */}}
      {{- if .Values.initContainers }}
      serviceAccountName: {{ include "mortise.name" . }}
      initContainers: {{ toJson .Values.initContainers }}
      {{- end }}
      {{- include "mortise.podSpec" . | nindent 6 }}
      containers:
        - {{ include "mortise.container" . | nindent 10 | trim }}
          {{- include "mortise.run" (merge (dict "isCheck" true) (pick . "Values" "Release")) | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- include "mortise.volumes" (dict "root" . "configMap" $name) | nindent 6 }}
{{- end }}
