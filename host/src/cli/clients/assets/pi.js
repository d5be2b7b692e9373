/**
 * @typedef {{ cwd: string, hasUI: boolean, ui: { confirm(title: string, text: string): Promise<boolean> } }} Session
 * @param {{ on(event: "tool_call", handler: (call: { toolName: string, input: unknown }, session: Session) => unknown): void }} pi
 */
export default function (pi) {
  pi.on("tool_call", async ({ toolName, input }, { cwd, hasUI, ui }) => {
    try {
      const question = consult("pi", { cwd, tool_name: toolName, tool_input: input });
      if (!question || (hasUI && (await ui.confirm(question, JSON.stringify(input).slice(0, 2000))))) return undefined;
      return { block: true, reason: `The person has not agreed: ${question}` };
    } catch (error) {
      return { block: true, reason: String(error) };
    }
  });
}
