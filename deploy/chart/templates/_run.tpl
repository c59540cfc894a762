{{/* `mortise run`, for the controller and, with isCheck, for the Job that tries its config first. */}}
{{- define "mortise.run" -}}
args:
  - run
  - --config=/config/mortise.yaml
  - --namespace={{ .Release.Namespace }}
  - --listen={{ .Values.listenAddress }}:8080
  {{- if .Values.enforce }}
  - --enforce
  {{- end }}
  {{- if not .Values.gate }}
  - --no-gate
  {{- else if kindIs "slice" .Values.gate }}
  - --gate={{ join "," .Values.gate }}
  {{- end }}
  {{- if .isCheck }}
  - --check
  {{- end }}
  {{- range .Values.extraArgs }}
  - {{ . | quote }}
  {{- end }}
env:
  - {name: MORTISE_CACHE_DIR, value: /cache/mortise}
  {{- if or .Values.registrySecret .Values.registryVolume }}
  - {name: DOCKER_CONFIG, value: /registry}
  {{- end }}
  {{- range .Values.env }}
  - {{ toJson . }}
  {{- end }}
volumeMounts:
  - {name: config, mountPath: /config, readOnly: true}
  - {name: cache, mountPath: /cache}
  {{- if .Values.pluginVolume }}
  - {name: plugins, mountPath: /plugins, readOnly: true}
  {{- end }}
  {{- if or .Values.registrySecret .Values.registryVolume }}
  - {name: registry, mountPath: /registry, readOnly: true}
  {{- end }}
  {{- range $place, $secret := uniq (.Values.factSecrets | default list) }}
  - {name: fact-secret-{{ $place }}, mountPath: {{ print "/secrets/" $secret | quote }}, readOnly: true}
  {{- end }}
{{- end }}

{{- define "mortise.volumes" -}}
volumes:
  {{- range $place, $secret := uniq (.root.Values.factSecrets | default list) }}
  - {name: fact-secret-{{ $place }}, secret: {secretName: {{ $secret | quote }}}}
  {{- end }}
  - {name: config, configMap: {name: {{ .configMap }}}}
  - {name: cache, emptyDir: {}}
  {{- with .root.Values.pluginVolume }}
  - {{ merge (dict "name" "plugins") . | toJson }}
  {{- end }}
  {{- if and .root.Values.registrySecret .root.Values.registryVolume }}
  {{- fail "Set only one of registrySecret and registryVolume." }}
  {{- end }}
  {{- with .root.Values.registryVolume }}
  - {{ merge (dict "name" "registry") . | toJson }}
  {{- end }}
  {{- with .root.Values.registrySecret }}
  - name: registry
    secret: {secretName: {{ . | quote }}, items: [{key: .dockerconfigjson, path: config.json}]}
  {{- end }}
{{- end }}

{{/* As JSON, since Helm's YAML writes a large whole number as 1e+09. */}}
{{- define "mortise.configData" -}}
mortise.yaml: |
  {{- toPrettyJson .Values.config | nindent 2 }}
{{- end }}
