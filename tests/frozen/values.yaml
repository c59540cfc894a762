# No image is published. Build one from deploy/Dockerfile, and name it here.
image:
  repository: localhost/mortise
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# false only logs the writes, and grants no write access at all.
enforce: false

# Also steer through a budget entry of mortise's on the NodePools: true for all, or a list of names.
# A GitOps tool has to ignore that entry.
gate: false

# mortise's config. A change takes effect without a restart.
config:
  version: 1
  plugins: []

# Any volume source, such as {configMap: {name: my-plugins}}. It is mounted at /plugins.
pluginVolume: {}

# A Secret of the type kubernetes.io/dockerconfigjson, for plugins from private registries.
registrySecret: ""

# Further flags of `mortise run`, such as [--write-rate=50].
extraArgs: []

# Where the metrics and probes listen. "[::]" serves IPv6 too.
listenAddress: 0.0.0.0

replicas: 2
priorityClassName: ""
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
nodeSelector: {}
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
# The default keeps the pods off Karpenter's nodes, and apart. Any other value replaces it.
affinity: {}

# These need the Prometheus Operator's CRDs.
monitoring:
  podMonitor: false
  alerts: false
  # For the selectors of your Prometheus.
  labels: {}

# `mortise release`, once the chart is uninstalled.
release:
  enabled: true
  # Holds lifted in a second.
  rate: 5
