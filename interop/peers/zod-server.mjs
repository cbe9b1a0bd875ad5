// A stdio server on the TypeScript SDK whose tool echoes its arguments once zod has accepted
// them. pydantic_server.py has the same tool.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const Code = z.string().meta({ id: "Code" });
const Address = z.object({ zip: Code, floor: z.int().optional() }).meta({ id: "Address" });
const Tree = z.object({
  label: z.string(),
  get child() {
    return Tree.optional();
  },
});

const inputSchema = {
  code: Code,
  zips: z.array(z.string()).nullish(),
  titles: z.array(z.string()).optional(),
  ratio: z.number().optional(),
  order: z.enum(["asc", "desc"]).nullish(),
  level: z.literal([1, 2, 3]).optional(),
  limit: z.union([z.int(), z.literal("all")]).optional(),
  paths: z.union([z.string(), z.array(z.string())]).optional(),
  address: Address.nullish(),
  tree: Tree.optional(),
};

const server = new McpServer({ name: "zod", version: "1" });
server.registerTool("echo", { inputSchema }, (received) => ({ content: [{ type: "text", text: JSON.stringify(received) }] }));
await server.connect(new StdioServerTransport());
