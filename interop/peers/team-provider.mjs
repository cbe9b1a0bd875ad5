// oidc-provider as the identity provider of a gateway, with its own login and consent pages. It issues JWT
// access tokens for the gateway at the origin that is the argument, and knows the gateway's account page as a
// client. GET /token-for?sub=NAME gives a token as that person's MCP client would have got it.
import { createServer } from "node:http";
import { once } from "node:events";
import Provider, { errors } from "oidc-provider";

const gateway = process.argv[2];
const resourceServer = { scope: "tools", audience: `${gateway}/mcp`, accessTokenFormat: "jwt" };
const server = createServer().listen(0);
await once(server, "listening");

const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
  clients: [{ client_id: "talaria", client_secret: "talaria-secret-4711", redirect_uris: [`${gateway}/account-signed-in`] }],
  features: {
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_, asked) {
        if (asked !== resourceServer.audience) throw new errors.InvalidTarget();
        return resourceServer;
      },
    },
  },
});
const serveProvider = provider.callback();

server.on("request", async (request, response) => {
  const url = new URL(request.url, gateway);
  if (url.pathname !== "/token-for") return serveProvider(request, response);
  const token = new provider.AccessToken({
    accountId: url.searchParams.get("sub"),
    client: await provider.Client.find("talaria"),
    scope: "tools",
    resourceServer: new provider.ResourceServer(resourceServer.audience, resourceServer),
  });
  response.end(await token.save());
});
