/** @param {{ directory: string }} project */
export const Stagekeep = async ({ directory }) => ({
  /** @type {(call: { tool: string }, given: { args: unknown }) => Promise<void>} */
  "tool.execute.before": async ({ tool }, { args }) => {
    consult("opencode", { cwd: directory, tool_name: tool, tool_input: args });
  },
});
