// What is built around a policy in JavaScript or TypeScript. The engine would drop the message of
// an Error, and take a promise for an answer.

import { lastWords } from "mortise:plugin/log@VERSION";

/** @type {(api: Record<string, Function>, names: string[]) => Record<string, Function>} */
export const reporting = (api, names) =>
  Object.fromEntries(names.map((name) => [name, reported(api, name)]));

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
