// Starts Swagger UI, with the key that the playground was given in this tab.

import { apiKey } from "./api.js";

const reference = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  tryItOutEnabled: true,
  validatorUrl: null,
  onComplete: () => apiKey.get() && reference.preauthorizeApiKey("key", apiKey.get()),
});
