import { agent, repo } from "stagekeep";

const FILE = "CHANGELOG.md";
const HEADING = /^## \[?Unreleased.*\r?\n(\r?\n)?/im;
const schema = { type: "object", required: ["line"], properties: { line: { type: "string", pattern: "^[^\\n]+$" } } };

/** @returns {import("stagekeep").Outcome} */
export function run() {
  const changed = repo.changes().map(({ path }) => path);
  if (changed.length === 0 || changed.includes(FILE)) return { status: "skipped", reason: "no change needs a note" };
  const changelog = repo.readText(FILE);
  if (!HEADING.test(changelog)) return { status: "fail", reason: `${FILE} has no heading "Unreleased"` };

  const prompt = "In one line for a changelog, say what this change means for the project's users.";
  const { line } = agent.ask(prompt + agent.quote("The diff", repo.diff()), { schema });
  const lineEnd = changelog.includes("\r\n") ? "\r\n" : "\n";
  repo.write(FILE, changelog.replace(HEADING, (heading) => `${heading}- ${line}${lineEnd}`));
  return { status: "pass", results: { line } };
}
