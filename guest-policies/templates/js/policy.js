// Retires, keeps or hurries a node by its label.

import {
  SettingError,
  definePlugin,
  defineReasons,
  defineScore,
  defineVeto,
  log,
} from "./mortise-sdk";

/** @type {{label: string}} */
let settings;

/** @type {(node: import("./mortise-sdk").Node, value: string) => boolean} */
const says = (node, value) => node.label(settings.label) === value;

export const plugin = definePlugin({
  name: "lifecycle",
  version: "0.1.0",
  summary: "Retires, keeps or hurries a node by its label",
  schema: {
    type: "object",
    properties: { label: { type: "string", description: "The node label to read." } },
    required: ["label"],
    additionalProperties: false,
    examples: [{ label: "lifecycle" }],
  },
  /** @param {typeof settings} given */
  configure(given, registration) {
    if (!given.label) {
      throw new SettingError("/label", "the label cannot be empty");
    }
    settings = given;
    registration.propose("Retired");
    registration.veto("Drifted");
    registration.veto("Underutilized");
    registration.score();
  },
});

export const reasons = defineReasons((_evaluation, node, proposals) => {
  if (says(node, "retire")) {
    proposals.propose("Retired", "its label says retire");
  }
});

export const veto = defineVeto((_evaluation, node, reason, ruling) => {
  if (says(node, "keep")) {
    log.debug(`holding ${node.name()} for ${reason}`);
    ruling.deny("its label says keep", undefined);
  }
});

export const score = defineScore((_evaluation, node, _reason, rating) => {
  if (says(node, "first")) {
    rating.set(50);
  }
});
