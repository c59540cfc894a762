// Looks at every pod, in the plainest way.

import { cluster, definePlugin, defineVeto } from "./mortise-sdk";

export const plugin = definePlugin({
  name: "scan",
  version: "0.1.0",
  summary: "",
  schema: {},
  configure: (_settings, registration) => registration.veto("Drifted"),
});

export const veto = defineVeto((_evaluation, node, _reason, ruling) => {
  for (const pod of node.pods(new cluster.PodQuery())) {
    if (pod.namespace() === "default" && pod.label("app") === "db") {
      ruling.deny("it runs a database", undefined);
    }
  }
});
