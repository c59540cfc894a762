// Logs what each function of the interface returns. The test writes calls.ts from wit/.

import { all } from "./calls";
import type { Evaluation, Node } from "./mortise-sdk";
import {
  PolicyError,
  SettingError,
  cluster,
  definePlugin,
  definePrepare,
  defineReasons,
  defineScore,
  defineVeto,
  log,
  scalar,
  time,
} from "./mortise-sdk";

/** The scalars in a value, which look alike in every language. */
function flat(value: unknown): string[] {
  if (value === undefined) {
    return [];
  }
  if (typeof value !== "object" || value === null) {
    return [String(value)];
  }
  if ("tag" in value) {
    const isSize = value.tag === "items" || value.tag === "members";
    return flat(Object.values(value).slice(isSize ? 0 : 1));
  }
  if (Array.isArray(value) || Object.keys(value).length > 0) {
    return Object.values(value).flatMap(flat);
  }
  return ["name" in value && typeof value.name === "function" ? value.name() : "handle"];
}

export function say(call: string, result: () => unknown): void {
  let scalars;
  try {
    scalars = flat(result());
  } catch (error) {
    scalars = ["error", (error as { payload: string }).payload];
  }
  log.debug(`${call} = ${scalars.join("|")}`);
}

/** What the calls are made on and with. */
export function gather(evaluation: Evaluation, node: Node) {
  const [pool, query] = [node.pool()!, new cluster.PodQuery()];
  return {
    evaluation,
    node,
    pool,
    rollout: pool.rollout()!,
    trouble: pool.rollout()!.troubles()[0],
    command: evaluation.command(node, "Drifted")!,
    launch: evaluation.command(node, "Drifted")!.launches()[0],
    pod: node.pods(query)[0],
    disruption: evaluation.history()[0],
    fact: evaluation.fact("prices"),
    window: time.Window.parse("0 1 * * *", 3600n, "Europe/Berlin"),
    selector: new cluster.Selector(),
    query,
    time: evaluation.now(),
    horizon: evaluation.now() + 86400n,
    duration: 5400n,
  };
}

let probed: string;

export const plugin = definePlugin<{ node: string }>({
  name: "policy",
  version: "0.1.0",
  summary: "",
  schema: {},
  configure(settings, registration) {
    if (!settings.node) {
      throw new SettingError("/node", "name a node");
    }
    probed = settings.node;
    registration.propose("Conformed");
    registration.veto("Drifted");
    registration.score();
    registration.prepare("Drifted");
    registration.startSuccessors();
    registration.askOwners();
    for (const field of ["pod:/spec/priority", "node:/spec/providerID", "nodepool:/metadata/name"]) {
      registration.readField(field);
    }
    say("read-fact", () => registration.readFact("prices"));
    registration.readFact("broken");
    registration.rememberTroubles(300n);
  },
});

export const reasons = defineReasons((evaluation, node, proposals) => {
  switch (node.name()) {
    case "proposed":
      proposals.propose("Conformed", "déjà vu");
      break;
    case "failing":
      throw new PolicyError("it fails here");
    case "crashing":
      throw new Error("it crashes here");
    case "uninformed":
      evaluation.fact("broken");
      break;
    default:
      proposals.askAgainAt(evaluation.now() + 600n);
  }
});

export const score = defineScore((evaluation, node, _reason, rating) => {
  rating.set(node.name() === probed ? -7 : 0);
  rating.askAgainAt(evaluation.now() + 600n);
});

export const prepare = definePrepare((evaluation, node, reason, checklist) => {
  if (node.name() === "prepared") {
    const [pod] = node.pods(new cluster.PodQuery());
    checklist.cordon();
    checklist.wait(`it goes for ${reason}`, 60n);
    checklist.waitFor(pod, 60n);
    checklist.ask(pod, 60n);
    checklist.startSuccessor(pod, 1n, 60n);
    checklist.askAgainAt(evaluation.now() + 600n);
  }
});

export const veto = defineVeto((evaluation, node, _reason, ruling) => {
  if (node.name() === "stopped") {
    ruling.stop("it is stopped");
    ruling.askAgainAt(evaluation.now() + 600n);
    log.warn("it warns");
  }
  if (node.name() === probed) {
    const given = gather(evaluation, node);
    all(given);
    ruling.deny(`it costs ${scalar(given.fact, "/price")}`, given.time + 60n);
  }
});
