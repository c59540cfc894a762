// `mortise plugin build` puts this around a policy in JavaScript or TypeScript. Without it, the
// engine would drop the message of an Error, and take a promise for an answer.
//
// Every hook is exported. One that the policy lacks is never called, because `checking` refuses to
// register it.

import { lastWords } from "mortise:plugin/log@VERSION";

/** @typedef {Record<string, Record<string, Function>>} Policy */
/** @typedef {Record<string | symbol, string>} Hooks The hook that each registering method asks for. */

/** @type {(policy: Policy, name: string) => Record<string, Function>} */
export const hookOf = (policy, name) => ({ [name]: reported(policy[name], name) });

/** @type {(policy: Policy, hooks: Hooks) => Record<string, Function>} */
export const pluginOf = (policy, hooks) => ({
  describe: reported(policy.plugin, "describe"),
  configure: (/** @type {string} */ settings, /** @type {Policy[string]} */ registration) =>
    reported(policy.plugin, "configure")(settings, checking(registration, policy, hooks)),
});

/** @type {(registration: Policy[string], policy: Policy, hooks: Hooks) => Policy[string]} */
const checking = (registration, policy, hooks) =>
  new Proxy(registration, {
    get(target, method) {
      const hook = hooks[method];
      if (Object.hasOwn(hooks, method) && !policy[hook]) {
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
