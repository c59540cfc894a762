{{- define "mortise.monitoringMetadata" -}}
name: {{ include "mortise.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- merge (dict) .Values.monitoring.labels (include "mortise.labels" . | fromYaml) | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "mortise.monitoringMetadata" . | nindent 2 }}
spec:
  podMetricsEndpoints: [{port: http}]
  selector:
    matchLabels:
      {{- include "mortise.selector" . | nindent 6 }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "mortise.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mortise.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.monitoring.labels (dict "grafana_dashboard" "1") (include "mortise.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  mortise.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
