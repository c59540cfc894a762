// What is built around a policy in JavaScript or TypeScript. The engine would drop the message of
// an Error, and take a promise for an answer.

import { lastWords } from "mortise:plugin/log@VERSION";

/** @typedef {Record<string, Record<string, Function>>} Policy */

/** @type {Record<string | symbol, string>} */
const HOOKS = { propose: "reasons", veto: "veto", score: "score" };

/** @type {(policy: Policy, name: string) => Record<string, Function>} */
export const hookOf = (policy, name) => ({ [name]: reported(policy[name], name) });

/** @type {(policy: Policy) => Record<string, Function>} */
export const pluginOf = (policy) => ({
  describe: reported(policy.plugin, "describe"),
  configure: (/** @type {string} */ settings, /** @type {Policy[string]} */ registration) =>
    reported(policy.plugin, "configure")(settings, checking(registration, policy)),
});

/** @type {(registration: Policy[string], policy: Policy) => Policy[string]} */
const checking = (registration, policy) =>
  new Proxy(registration, {
    get(target, method) {
      const hook = HOOKS[method];
      if (Object.hasOwn(HOOKS, method) && !policy[hook]) {
        throw `it registers the ${hook} hook, and its policy has no \`export const ${hook}\``;
      }
      return Reflect.get(target, method)?.bind(target);
    },
  });

/** @type {(api: Record<string, Function>, name: string) => (...given: unknown[]) => void} */
const reported =
  (api, name) =>
  (...given) => {
    try {
      if (api[name](...given) instanceof Promise) {
        throw new TypeError(`${name} cannot be async`);
      }
    } catch (error) {
      const isAnswer = typeof error === "string" || Object.hasOwn(Object(error), "payload");
      if (isAnswer) {
        throw error;
      }
      const frames = error instanceof Error ? (error.stack ?? "").split("\n") : [];
      const thrower = frames[0]?.split("@")[0];
      lastWords(thrower ? `${error} (in ${thrower})` : `${error}`);
      throw new Error("the plugin crashed", { cause: error });
    }
  };
