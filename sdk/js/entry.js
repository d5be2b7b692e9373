// What the host calls.
import * as stage from "stagekeep:main";

/** The build appends where each line of the bundle came from. */
const origins = () => /** @type {{ stagekeepOrigins?: string[] }} */ (globalThis).stagekeepOrigins ?? [];

/** @param {any} error */
function describe(error) {
  const frames = [...String(error?.stack).matchAll(/^(.*)@.*:(\d+):\d+$/gm)].map(([, name, line]) => ({ name, origin: origins()[Number(line) - 1] }));
  const own = frames.filter(({ origin }) => origin && !origin.startsWith(".stagekeep/"));
  return [String(error), ...own.map(({ name, origin }) => `    at ${name.replace(/^async\*|\d+$/g, "") || "<anonymous>"} (${origin})`)].join("\n");
}

/** @param {import("stagekeep:stage/types@0.1.2").Input} input */
export async function run({ config, variables, mode, ...rest }) {
  try {
    const outcome = (await stage.run({ ...rest, config: JSON.parse(config), variables: JSON.parse(variables), fix: mode === "fix" })) ?? { status: "pass" };
    if (!["pass", "fail", "skipped", "needs-human"].includes(outcome.status)) {
      throw new TypeError(`run() returned ${JSON.stringify(outcome)}, and has to return nothing or an object with a status`);
    }
    const results = Object.entries(outcome.results ?? {}).map(([name, value]) => [name, JSON.stringify(value ?? null)]);
    return { status: outcome.status, reason: String(outcome.reason ?? ""), results };
  } catch (error) {
    console.error(describe(error));
    throw Object.assign(new Error(), { payload: { message: String(error) } });
  }
}
