# No image is published. Build one from deploy/Dockerfile, and name it here.
image:
  repository: localhost/mortise
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:…, in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# false only logs the writes, and grants the controller no write access at all.
enforce: false

# The API server refuses a graceful disruption that a veto, a budget of the config or a pause is against,
# also while mortise is down. A list of names gates only those NodePools. false installs no admission policy.
gate: true

# mortise's config. A change takes effect without a restart.
config:
  version: 1
  plugins: []
# The chart cannot see ClusterDisruptionPolicies. true grants the rights that start-first and ask-first need in one.
policiesMovePods: false
# Before each upgrade, a Job loads the new config. If that fails, the upgrade does, and nothing changes.
checkConfig: true

# On AWS the controller reads Karpenter's prices from its Pod, and gets `get` on pods/proxy in this namespace.
# "" grants nothing. A `catalog` in the config needs none.
karpenterNamespace: kube-system

# Any volume source, such as {configMap: {name: my-plugins}}. It is mounted at /plugins.
pluginVolume: {}

# A Secret of the type kubernetes.io/dockerconfigjson, for plugins from private registries.
# It is read anew for each pull, so whatever renews the Secret renews the credentials.
registrySecret: ""
# In its place, any volume source that has Docker's config.json, such as {emptyDir: {}} for a sidecar to write to.
registryVolume: {}
# Further init containers. One with restartPolicy: Always is a sidecar, and may mount the volume `registry`.
initContainers: []

# Secrets with the tokens, passwords, headers and CAs of the config's facts. Each is mounted at /secrets/NAME.
factSecrets: []
# The chart grants the kinds of the config's facts, and guesses their plurals. Correct a guess here: {Cactus: cacti}.
factPlurals: {}

# The container's further variables, such as one that a fact's tokenEnv names.
env: []

# Further flags of `mortise run`, such as [--write-rate=50].
extraArgs: []

# Where the metrics and probes listen. The default is every address, of IPv4 and IPv6.
listenAddress: "[::]"

replicas: 2
priorityClassName: ""
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
podLabels: {}
podAnnotations: {}
serviceAccount:
  # For the cloud role of a sidecar.
  annotations: {}
# The defaults meet the Pod Security Standard "restricted". Any other value replaces them.
podSecurityContext: {}
securityContext: {}
nodeSelector: {}
# Those of the nodes that Karpenter does not manage, such as [{key: CriticalAddonsOnly, operator: Exists}].
tolerations: []
# The default prefers nodes that are not Karpenter's, and keeps the pods apart. Any other value replaces it.
affinity: {}
# Each gets the pods' labelSelector, unless it has one.
topologySpreadConstraints: []

# A ClusterRole and a Role for `mortise status`, `history`, `pause`, `resume`, `replace` and `release`.
# They allow patching Nodes, NodeClaims, NodePools and the Gate.
onCall:
  create: false
  # Creates them too, and binds them, as in [{kind: Group, name: sre}].
  subjects: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar finds by the label grafana_dashboard.
  dashboard: false
  # For the selectors of your Prometheus.
  labels: {}

# `mortise release`, once the chart is uninstalled or goes back to observing.
release:
  enabled: true
  # Holds lifted in a second.
  rate: 5
  # Helm looks in the cluster for what an earlier revision has left. Under a tool that only renders
  # the chart, such as Argo CD, set this for the sync that turns enforce off.
  assumeLeftovers: false
