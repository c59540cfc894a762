/**
 * Write a mortise plugin in TypeScript or JavaScript: export `plugin`, and the hooks that it registers.
 *
 * Times and durations are `bigint` seconds. What a hook is given is valid until it returns.
 */

import type { Checklist, Proposals, Rating, Ruling } from "mortise:plugin/answers@VERSION";
import type { Evaluation, Node } from "mortise:plugin/cluster@VERSION";
import type { Fact } from "mortise:plugin/facts@VERSION";
import type { Description, Registration } from "mortise:plugin/setup@VERSION";

export type * from "mortise:plugin/answers@VERSION";
export type * from "mortise:plugin/facts@VERSION";
export type * from "mortise:plugin/setup@VERSION";
export type * from "mortise:plugin/cluster@VERSION";
export type * from "mortise:plugin/time@VERSION";
// Several of the modules above export these types, so `export *` would find them ambiguous.
export type { Pod } from "mortise:plugin/cluster@VERSION";
export type { Fact } from "mortise:plugin/facts@VERSION";
export type { Seconds, Timestamp } from "mortise:plugin/time@VERSION";
export * as cluster from "mortise:plugin/cluster@VERSION";
export * as log from "mortise:plugin/log@VERSION";
export * as time from "mortise:plugin/time@VERSION";

/**
 * Fails the node in hand, or refuses the settings. Any other `Error` is a crash, which voids all the
 * plugin's answers in this plan.
 */
export class PolicyError extends Error {
  /** What the host is told. */
  readonly payload: string;

  constructor(message: string) {
    super(message);
    this.payload = message;
  }
}

/** Refuses one setting, so that the operator is shown its line. */
export class SettingError extends PolicyError {
  /** A JSON pointer into the settings, such as `/rules/0/score`. */
  readonly pointer: string;

  constructor(pointer: string, message: string) {
    super(message);
    this.pointer = pointer;
  }
}

export interface Plugin<Settings> {
  name: string;
  version: string;
  /** One sentence on what it does. */
  summary: string;
  /** A JSON Schema of the settings, which the host checks first. Keep it in step with `Settings`. */
  schema: object;
  /** Takes the settings or refuses them, and registers the hooks. Each planning pass starts afresh. */
  configure(settings: Settings, registration: Registration): void;
}

/** Export the result as `plugin`. */
export function definePlugin<Settings>(plugin: Plugin<Settings>) {
  return {
    describe(description: Description): void {
      description.identify(plugin.name, plugin.version);
      description.summary(plugin.summary);
      description.settingsSchema(JSON.stringify(plugin.schema));
    },
    configure(settings: string, registration: Registration): void {
      try {
        plugin.configure(JSON.parse(settings), registration);
      } catch (error) {
        if (error instanceof SettingError) {
          registration.blame(error.pointer);
        }
        throw error;
      }
    },
  };
}

/** A hook cannot wait, so it may not be `async`. */
type Hook<Arguments extends unknown[]> = (
  evaluation: Evaluation,
  node: Node,
  ...rest: Arguments
) => undefined;

/** Export the result as `reasons`. It is called once for each managed node that is not leaving. */
export function defineReasons(reasons: Hook<[proposals: Proposals]>) {
  return { reasons };
}

/** Export the result as `veto`. It is called for each candidate; saying nothing allows the disruption. */
export function defineVeto(veto: Hook<[reason: string, ruling: Ruling]>) {
  return { veto };
}

/** Export the result as `score`. It rates each candidate from -100 to 100; a higher score goes sooner. */
export function defineScore(score: Hook<[reason: string, rating: Rating]>) {
  return { score };
}

/** Export the result as `prepare`. It lists all that must happen before a node that is picked or leaving goes. */
export function definePrepare(prepare: Hook<[reason: string, checklist: Checklist]>) {
  return { prepare };
}

export function toDate(time: bigint): Date {
  return new Date(Number(time) * 1000);
}

export function toTimestamp(date: Date): bigint {
  return BigInt(Math.floor(date.getTime() / 1000));
}

/** The string, number or boolean at a JSON pointer. */
export function scalar(fact: Fact, pointer: string): string | number | boolean | undefined {
  const value = fact.get(pointer);
  switch (value?.tag) {
    case "integer":
      return Number(value.val);
    case "number":
    case "text":
    case "boolean":
      return value.val;
    default:
      return undefined;
  }
}
