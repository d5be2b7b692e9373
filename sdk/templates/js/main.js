import { repo, report } from "stagekeep";

/**
 * @param {import("stagekeep").Input} input
 * @returns {import("stagekeep").Outcome}
 */
export function run({ config, files }) {
  const word = config.word ?? "FIXME";
  for (const path of files) {
    for (const [index, line] of new TextDecoder().decode(repo.read(path)).split("\n").entries()) {
      if (line.includes(word)) report.error(`remove this ${word}`, { path, line: index + 1 });
    }
  }
  return { status: "pass" };
}
