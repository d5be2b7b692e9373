// Written by `stagekeep setup`. It puts each command and edit to `stagekeep guard`, and stops it unless that agrees.
import { spawnSync } from "node:child_process";

/**
 * Throws if the call is refused, or if the guard can't be asked.
 * @param {string} client
 * @param {{ cwd: string, tool_name: string, tool_input: unknown }} call
 * @returns {string | undefined} What to ask the person first.
 */
function consult(client, call) {
  if (!["bash", "edit", "write", "multiedit", "patch", "apply_patch"].includes(call.tool_name)) return undefined;
  const options = { cwd: call.cwd, input: JSON.stringify(call), timeout: 30_000 };
  const guard = spawnSync("stagekeep", ["guard", "--hook", client], { ...options, encoding: "utf8" });
  if (guard.status !== 0) throw new Error(guard.stderr || `stagekeep guard did not run: ${guard.error}`);
  return guard.stdout ? JSON.parse(guard.stdout).hookSpecificOutput.permissionDecisionReason : undefined;
}
