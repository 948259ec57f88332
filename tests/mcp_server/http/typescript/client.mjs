// Reads {url, token, other} or {command, args}, and calls, as JSON on stdin. Prints what it got.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const job = JSON.parse(readFileSync(0, "utf8"));

function overHttp(token, sessionId) {
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  return new StreamableHTTPClientTransport(new URL(job.url), { requestInit, sessionId });
}

async function connect(transport) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  return client;
}

const transport = job.url
  ? overHttp(job.token)
  : new StdioClientTransport({ command: job.command, args: job.args, env: process.env });
const client = await connect(transport);
const got = { tools: (await client.listTools()).tools.map((tool) => tool.name), results: [] };
for (const call of job.calls) {
  got.results.push((await client.callTool(call)).structuredContent);
}
if (job.other) {
  const other = await connect(overHttp(job.other, transport.sessionId));
  got.other = await other.callTool(job.calls[0]).catch((error) => error.code);
  await other.close();
}
await client.close();
console.log(JSON.stringify(got));
