// The hook inside a service's Node. Until a request is sampled, it loads no package.
"use strict";
const http = require("http");
const https = require("https");

const settings = JSON.parse(process.env.SPANBENCH_ATTACH || "null");
let hasControl;
let tracing; // The module, or false if it cannot be loaded.

// Over a bare socket, which no proxy agent, mock or tracer of the service's sees.
function tell(message) {
  const body = JSON.stringify(message);
  const socket = require("net").connect(settings.port, "127.0.0.1").on("error", () => {});
  socket.resume().write(`POST /attached HTTP/1.0\r\nContent-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
}

function announce() {
  if (!hasControl) require("./control.cjs")(tell);
  hasControl = true;
  const [major, minor] = process.versions.node.split(".").map(Number);
  if (major > 20 || (major === 20 && minor >= 6) || (major === 18 && minor >= 19)) return tell({ needs: "node" });
  tracing = false;
  tell({ problem: `OpenTelemetry needs Node 18.19 or 20.6, and the service runs on ${process.versions.node}` });
}

function load() {
  if (tracing === undefined && require("fs").existsSync(settings.packages.node)) {
    try {
      tracing = require("./tracing.cjs")(settings, tell);
    } catch (error) {
      tracing = false;
      tell({ problem: `OpenTelemetry did not load in the service's Node (${error.code || error.name})` });
    }
  }
  return tracing;
}

for (const [scheme, module] of settings ? Object.entries({ http, https }) : []) {
  // The service may keep these functions, so they are replaced before it runs.
  const { request, get, Server } = module;
  module.request = function (...args) {
    return tracing && tracing.isSampled() ? tracing.call(scheme, request, args) : request.apply(this, args);
  };
  module.get = function (...args) {
    return tracing && tracing.isSampled() ? tracing.call(scheme, request, args).end() : get.apply(this, args);
  };
  Server.prototype.emit = function (event, incoming) {
    const { emit } = Object.getPrototypeOf(Server.prototype);
    if (event === "listening") announce();
    const isSampled = event === "request" && /-0[13]$/.test(incoming.headers.traceparent);
    return isSampled && load() ? tracing.serve(scheme, emit, this, arguments) : emit.apply(this, arguments);
  };
}
