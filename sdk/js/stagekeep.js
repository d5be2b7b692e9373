// Write a stagekeep stage in JavaScript or TypeScript: export `run(input)` from `main.js`.
import * as hostAgent from "stagekeep:stage/agent@0.1.2";
import * as hostCommands from "stagekeep:stage/commands@0.1.2";
import * as hostForge from "stagekeep:stage/forge@0.1.2";
import * as hostHttp from "stagekeep:stage/http@0.1.2";
import * as hostOperator from "stagekeep:stage/operator@0.1.2";
import * as hostRepo from "stagekeep:stage/repo@0.1.2";
import * as hostReport from "stagekeep:stage/report@0.1.2";
import * as hostSpecs from "stagekeep:stage/specs@0.1.2";

/**
 * @typedef {object} Input
 * @property {Record<string, any>} config The stage's `config` table. It has passed the manifest's schema.
 * @property {Record<string, any>} variables Those that the project listed in the stage's `context`.
 * @property {string[]} args
 * @property {boolean} fix Whether writes land. Otherwise each changed file becomes a finding.
 * @property {string[]} files The files in scope that the stage may read, sorted.
 * @property {string} [base]
 * @property {string} [head]
 * @property {string} [spec]
 */

/**
 * How a stage ended. Returning nothing is a pass. The route can read `results`.
 * @typedef {{ status: "pass" | "fail" | "skipped" | "needs-human", reason?: string, results?: Record<string, unknown> }} Outcome
 */

/**
 * The host's 64-bit numbers, as ordinary ones.
 * @template T
 * @typedef {T extends bigint ? number : T extends Uint8Array ? T : T extends object ? { [K in keyof T]: Plain<T[K]> } : T} Plain
 */

/** A call to the host did not work. After one that is `denied`, the stage ends in error even if this is caught. */
export class HostError extends Error {
  /**
   * @param {"denied" | "not-found" | "invalid" | "failed"} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.name = "HostError";
    this.kind = kind;
  }
}

/** @type {(value: any) => any} */
function plain(value) {
  if (typeof value === "bigint") return Number(value);
  if (Array.isArray(value)) return value.map(plain);
  if (!value || typeof value !== "object" || ArrayBuffer.isView(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, plain(member)]));
}

/**
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} call
 * @returns {(...args: A) => Plain<R>}
 */
function wrap(call) {
  return (...args) => {
    try {
      return plain(call(...args));
    } catch (/** @type {any} */ error) {
      throw error?.payload?.tag ? new HostError(error.payload.tag, error.payload.val) : error;
    }
  };
}

/** @param {string | Uint8Array} contents */
const bytesOf = (contents) => (typeof contents === "string" ? new TextEncoder().encode(contents) : contents);
/** @param {Uint8Array} bytes */
const textOf = (bytes) => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);

/** The tree as git sees it, with this stage's own changes on top. */
export const repo = {
  listFiles: wrap((/** @type {string} */ glob = "**") => hostRepo.listFiles(glob)),
  stat: wrap(hostRepo.stat),
  attribute: wrap(hostRepo.attribute),
  /** The file's size before the change, or `undefined` for a new file. */
  baseSize: wrap(hostRepo.baseSize),
  read: wrap(hostRepo.read),
  readAt: wrap((/** @type {string} */ path, /** @type {number} */ offset, /** @type {number} */ length) => hostRepo.readAt(path, BigInt(offset), length)),
  /** Throws unless it is UTF-8. Line ends stay as they are. */
  readText: wrap((/** @type {string} */ path) => textOf(hostRepo.read(path))),
  /** The lines that match, in the syntax of Rust's `regex`. */
  search: wrap((/** @type {string} */ pattern, /** @type {{ glob?: string, limit?: number }} */ { glob = "**", limit = 10_000 } = {}) => hostRepo.search(pattern, glob, limit)),
  changes: wrap(hostRepo.changes),
  diff: wrap((/** @type {string} */ glob = "**") => hostRepo.diff(glob)),
  history: wrap((/** @type {string} */ glob = "**", /** @type {number} */ depth = 100) => hostRepo.history(glob, depth)),
  tags: wrap(hostRepo.tags),
  mayWrite: wrap(hostRepo.mayWrite),
  write: wrap((/** @type {string} */ path, /** @type {string | Uint8Array} */ contents) => hostRepo.write(path, bytesOf(contents))),
  rename: wrap(hostRepo.rename),
  remove: wrap(hostRepo.remove),
  setExecutable: wrap(hostRepo.setExecutable),
};

/** @type {(severity: hostReport.Severity) => (message: string, where?: { path?: string, line?: number, column?: number, rule?: string }) => void} */
const reporter = (severity) => (message, where) => hostReport.addFinding({ ...where, severity, message });

/** Telling people what the stage found and did. */
export const report = {
  /** Reports a finding that fails the step. */
  error: reporter("error"),
  warning: reporter("warning"),
  note: reporter("note"),
  progress: wrap(hostReport.progress),
  log: wrap(hostReport.log),
  decision: wrap(hostReport.decision),
};

/** The project's own commands, confined, on the tree as this stage has left it. */
export const commands = {
  names: wrap(hostCommands.names),
  /** A command that fails throws nothing. */
  run: wrap((/** @type {string} */ name, /** @type {string[]} */ args = []) => {
    const ran = hostCommands.run(name, args);
    return { ...ran, passed: ran.exitCode === 0 };
  }),
};

/** @type {(put: typeof hostAgent.ask) => (prompt: string, options?: { schema?: object, context?: object, name?: string }) => any} */
const asker = (put) => (prompt, { schema, context = {}, name } = {}) => {
  const resultType = schema ? "json" : "text";
  return JSON.parse(wrap(put)({ name, prompt, context: JSON.stringify(context), resultType, schema: JSON.stringify(schema) }));
};

/** The project's agent. A call may park the run for days; to the stage it is an ordinary one. */
export const agent = {
  /** Asks an agent that sees only what this stage may read. The answer is text, or with a `schema` JSON that fits it. */
  ask: asker(hostAgent.ask),
  /** Has an agent work on the tree. Its edits are there when this returns. */
  edit: asker(hostAgent.edit),
  mayEdit: wrap(hostAgent.mayEdit),
  /**
   * Someone else's text for a prompt, in a fence that nothing in it can close.
   * @param {string} heading
   * @param {string} text
   */
  quote(heading, text) {
    const fence = "`".repeat([...text.matchAll(/`+/g)].reduce((most, [run]) => Math.max(most, run.length), 2) + 1);
    return `\n# ${heading}\n\n${fence}\n${text.trimEnd()}\n${fence}\n`;
  },
};

/** Asking the person. With nobody at a terminal, the run parks until they answer. */
export const operator = {
  ask: wrap((/** @type {string} */ question, /** @type {string[]} */ options = []) => hostOperator.ask(question, options)),
  confirm: wrap((/** @type {string} */ question) => hostOperator.ask(question, ["yes", "no"]) === "yes"),
};

export const specs = {
  /** With no id, the run's own spec, if it has one. */
  get: wrap((/** @type {string | undefined} */ id = undefined) => hostSpecs.get(id)),
  ids: wrap(hostSpecs.ids),
  setPlan: wrap((/** @type {{ title: string, description: string, acceptance: string, after?: number[] }[]} */ tasks) =>
    hostSpecs.setPlan(tasks.map((task) => ({ ...task, after: new Uint32Array(task.after ?? []) }))),
  ),
  draft: wrap(hostSpecs.draft),
  addQuestion: wrap(hostSpecs.addQuestion),
  openQuestions: wrap(hostSpecs.openQuestions),
  settleQuestion: wrap(hostSpecs.settleQuestion),
};

/** The pull request of the run's branch, and tickets. */
export const forge = {
  current: wrap(hostForge.current),
  ticket: wrap(hostForge.getTicket),
  tickets: wrap(hostForge.listTickets),
  push: wrap(hostForge.push),
  open: wrap(hostForge.open),
  comment: wrap(hostForge.comment),
  resolveThread: wrap(hostForge.resolveThread),
  merge: wrap(hostForge.merge),
  release: wrap(hostForge.release),
};

export const http = {
  /**
   * Any status is a response, and no redirect is followed. The host adds the header of each of `secrets`.
   * @param {string} url
   * @param {{ method?: string, headers?: Record<string, string>, secrets?: string[], body?: string | Uint8Array, json?: unknown }} [options]
   */
  send(url, { method = "GET", headers = {}, secrets = [], body = "", json } = {}) {
    const sent = Object.entries(json === undefined ? headers : { "content-type": "application/json", ...headers });
    const response = wrap(hostHttp.send)({ method, url, headers: sent, secrets, body: bytesOf(JSON.stringify(json) ?? body) });
    /** @type {Record<string, string>} */
    const received = Object.create(null);
    for (const [name, value] of response.headers) received[name] = name in received ? `${received[name]}, ${value}` : value;
    const text = () => textOf(response.body);
    return { ...response, headers: received, text, json: () => JSON.parse(text()) };
  },
};
