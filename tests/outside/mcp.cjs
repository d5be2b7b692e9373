// Plays a coding agent with the official SDK's client, and prints what it saw. Each argument is a move, as JSON.
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

async function main(stagekeep, moves) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: { form: {} } } });
  const seen = { results: [], events: [], forms: [] };
  let replies = [];
  client.fallbackNotificationHandler = async (event) => seen.events.push(event);
  client.setRequestHandler(ElicitRequestSchema, async ({ params }) => {
    seen.forms.push(params);
    return replies.shift() ?? { action: "decline" };
  });
  await client.connect(new StdioClientTransport({ command: stagekeep, args: ["mcp"], env: process.env }));
  Object.assign(seen, { capabilities: client.getServerCapabilities(), tools: (await client.listTools()).tools });
  const channel = client.getInstructions().match(/--channel (\S+?)`/)[1];

  let step;
  for (const move of moves) {
    const events = seen.events.length;
    replies = move.replies ?? [];
    if (move.write) fs.writeFileSync(`${step.folder}/${move.write}`, "hello\n");
    if (move.shell) {
      try {
        execFileSync(stagekeep, [...move.shell, "--channel", channel]);
      } catch (parked) {
        if (parked.status !== 4) throw parked;
      }
    } else {
      const ids = move.name.match(/agent_(get|submit)/) ? { run: step.run, step: step.step } : {};
      const result = await client.callTool({ name: move.name, arguments: { ...ids, ...move.arguments } });
      seen.results.push({ isError: result.isError, ...result.structuredContent });
      step = result.structuredContent.step?.folder ? result.structuredContent.step : step;
    }
    while (move.wakes && seen.events.length === events) await new Promise((done) => setTimeout(done, 20));
    if (move.shell) step = seen.events.at(-1).params.meta;
  }
  await client.close();
  console.log(JSON.stringify(seen));
}

setTimeout(() => process.exit(9), 120_000).unref();
main(process.argv[2], process.argv.slice(3).map(JSON.parse));
