// A real identity provider on loopback. It gives one client JWT access tokens for any resource.
import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const [port, client_id, client_secret] = process.argv.slice(2);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const grant = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };

new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id, client_secret, ...grant }],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "kg.read", accessTokenFormat: "jwt" }),
    },
  },
}).listen(Number(port), "127.0.0.1");
