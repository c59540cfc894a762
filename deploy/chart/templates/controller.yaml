{{- $name := include "mortise.name" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
data:
  {{- include "mortise.configData" . | nindent 2 }}
---
# It has no data. Its UID is the key to the controller's facts and plugins, for --controller-config.
apiVersion: v1
kind: Secret
metadata:
  name: mortise-access
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "mortise.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "mortise.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "mortise.podSpec" . | nindent 6 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ merge (dict) . (dict "labelSelector" (dict "matchLabels" (include "mortise.selector" $ | fromYaml))) | toJson }}
        {{- end }}
      {{- end }}
      {{- with .Values.initContainers }}
      initContainers: {{ toJson . }}
      {{- end }}
      containers:
        - {{ include "mortise.container" . | nindent 10 | trim }}
          {{- include "mortise.run" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
          # It listens once its plugins are compiled, which takes a while for large ones.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
      {{- include "mortise.volumes" (dict "root" . "configMap" (print $name "-config")) | nindent 6 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mortise.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "mortise.selector" . | nindent 6 }}
