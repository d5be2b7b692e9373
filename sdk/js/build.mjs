// Bundles a stage's main file, and makes a component of it. `stagekeep stage build` runs this in the stage's folder.
import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { join } from "node:path";
import { componentize } from "@bytecodealliance/componentize-js";
import { buildSync } from "esbuild";

const [main, output] = process.argv.slice(2);
const [sdk, witPath, types] = [".stagekeep/sdk/js", ".stagekeep/wit", ".stagekeep/types"];
if (!existsSync(types)) execFileSync("npx", ["--no", "jco", "guest-types", witPath, "--out-dir", types]);

const { outputFiles } = buildSync({
  entryPoints: [`${sdk}/entry.js`],
  alias: { stagekeep: `./${sdk}/stagekeep.js`, "stagekeep:main": `./${main}` },
  external: ["stagekeep:stage/*"],
  bundle: true,
  format: "esm",
  sourcemap: "external",
  outfile: "bundle.js",
  write: false,
});
const [map, code] = [".map", ".js"].map((end) => outputFiles.find(({ path }) => path.endsWith(end))?.text ?? "");
const sources = new SourceMap(JSON.parse(map));
const origins = code.split("\n").map((line, number) => {
  const entry = sources.findEntry(number, line.length);
  return "originalSource" in entry ? `${entry.originalSource}:${entry.originalLine + 1}` : "";
});

const sourcePath = join(".stagekeep", "bundle.js");
writeFileSync(sourcePath, `${code}\nglobalThis.stagekeepOrigins = ${JSON.stringify(origins)};\n`);
const { component } = await componentize({ sourcePath, witPath, worldName: "stage", disableFeatures: ["http", "fetch-event"] });
writeFileSync(output, component);
