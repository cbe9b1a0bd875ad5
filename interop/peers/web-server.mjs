// A stdio server on the TypeScript SDK that fetches and posts over HTTP. The tests give it only loopback URLs.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const asText = async (response) => ({ content: [{ type: "text", text: await response.text() }] });

const server = new McpServer({ name: "web", version: "1" });
server.registerTool("fetch", { inputSchema: { url: z.string() } }, async ({ url }) => asText(await fetch(url)));
server.registerTool("post", { inputSchema: { url: z.string(), body: z.string() } }, async ({ url, body }) =>
  asText(await fetch(url, { method: "POST", body })),
);
await server.connect(new StdioServerTransport());
