// Signs a TypeScript SDK client in with only a URL: node oauth-client.mjs SDK URL.
//
// It prints the authorization URL, and reads from stdin the URL to which the browser was sent back.
// Then it prints the names of the tools twice, the second time after a refresh.
import { createInterface } from "node:readline";

const [sdk, url] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport, UnauthorizedError } =
  sdk === "1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
        ...(await import("@modelcontextprotocol/sdk/client/auth.js")),
      }
    : await import("@modelcontextprotocol/client");

const redirectUrl = "http://127.0.0.1/callback";
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: `TypeScript SDK ${sdk}`, redirect_uris: [redirectUrl], grant_types: ["authorization_code", "refresh_token"] },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => void (saved.discovery = discovery),
  redirectToAuthorization: (address) => console.log(address.href),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "interop", version: "1.0.0" }, sdk === "1" ? {} : { versionNegotiation: { mode: "auto" } });

const refused = newTransport();
try {
  await newClient().connect(refused);
  throw new Error("the client connected without signing in");
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
}
for await (const line of createInterface({ input: process.stdin })) {
  const answer = new URL(line).searchParams;
  await refused.finishAuth(sdk === "1" ? answer.get("code") : answer);
  break;
}

for (const spoil of [false, true]) {
  if (spoil) saved.tokens.access_token += "X"; // The 401 makes the SDK use its refresh token.
  const client = newClient();
  await client.connect(newTransport());
  console.log((await client.listTools()).tools.map((tool) => tool.name).join(" "));
  await client.close();
}
process.exit(0);
