// Traces a sampled request, and sends its spans in one piece. Every other request goes past each wrapper.
// It takes the instrumentations' wrappers by their private names, which the pins hold still.
"use strict";
const path = require("path");
const { fileURLToPath } = require("url");

module.exports = function (settings, tell) {
  const pinned = require("module").createRequire(path.join(settings.packages.node, "package.json"));
  const load = (name) => pinned(`@opentelemetry/${name}`);
  const { context, propagation, trace } = load("api");
  const manager = new (load("context-async-hooks").AsyncLocalStorageContextManager)();
  const propagator = new (load("core").W3CTraceContextPropagator)();
  // Every copy of the API shares one registry, which is left to the service's own SDK.
  context._getContextManager = () => manager;
  propagation._getGlobalPropagator = () => propagator;

  const CALLER = Symbol("caller");
  const spans = [];
  const recorder = {
    onStart: (span, parent) => span.setAttributes(parent.getValue(CALLER) ?? {}),
    onEnd: (span) => spans.push(span),
  };
  const spanLimits = { attributeValueLengthLimit: 4000 }; // The gate reads no more of a statement.
  const provider = new (load("sdk-trace").TracerProvider)({ spanProcessors: [recorder], spanLimits });
  const [http, pg, undici] = [
    new (load("instrumentation-http").HttpInstrumentation)({ enabled: false }),
    new (load("instrumentation-pg").PgInstrumentation)({ enabled: false }),
    new (load("instrumentation-undici").UndiciInstrumentation)({ requireParentforSpans: true }),
  ].map((instrumentation) => (instrumentation.setTracerProvider(provider), instrumentation));
  const { JsonTraceSerializer } = load("otlp-transformer");

  let open = 0;
  const isSampled = () => open > 0 && trace.getSpan(context.active()) !== undefined;

  // The innermost line of the project's own code. The stack is read as text, to which source maps apply.
  function caller() {
    const limit = Error.stackTraceLimit;
    Error.stackTraceLimit = 100;
    const stack = String(new Error().stack);
    Error.stackTraceLimit = limit;
    for (const [, place, line] of stack.matchAll(/[ (]((?:file:\/\/)?\/.*):(\d+):\d+\)?$/gm)) {
      const file = path.relative(settings.root, place.startsWith("/") ? place : fileURLToPath(place));
      if (!place.startsWith(__dirname) && !/^\.\.\/|(^|\/)node_modules\//.test(file)) {
        return { "code.file.path": file, "code.line.number": Number(line) };
      }
    }
  }

  function behindSwitch(owner, name, wrap) {
    const plain = owner[name];
    const traced = wrap(plain);
    owner[name] = function (...args) {
      if (!isSampled()) return plain.apply(this, args);
      const place = caller(); // A pool's query is sent later, from a stack that has none.
      const inner = place ? context.active().setValue(CALLER, place) : context.active();
      const bound = args.map((arg) => (typeof arg === "function" ? context.bind(inner, arg) : arg));
      return context.with(inner, traced, this, ...bound);
    };
  }

  const patched = new Set(); // pg is CommonJS, so it is in this cache however it was imported.
  function patchWhatIsImported() {
    for (const file of Object.keys(require.cache)) {
      const [, client, pool] = /\/(pg\/lib(?:\/native)?\/client)\.js$|\/(pg-pool)\/index\.js$/.exec(file) ?? [];
      const owner = (client || pool) && !patched.has(file) && require.cache[file].exports.prototype;
      if (!owner) continue;
      patched.add(file);
      if (client) behindSwitch(owner, "query", pg._getClientQueryPatch());
      else behindSwitch(owner, "connect", (plain) => plain);
    }
  }

  function finish() {
    if (--open > 0) return;
    undici.disable();
    manager.disable(); // While it is on, it slows every promise.
    const body = Buffer.from(JsonTraceSerializer.serializeRequest(spans.splice(0)));
    tell({ ...JSON.parse(body), has_driver: patched.size > 0 });
  }

  return {
    isSampled,
    call(scheme, request, args) {
      const patch = scheme === "https" ? "_getPatchHttpsOutgoingRequestFunction" : "_getPatchOutgoingRequestFunction";
      return http[patch](scheme)(request)(...args);
    },
    serve(scheme, emit, server, args) {
      patchWhatIsImported();
      if (open++ === 0) undici.enable();
      args[2].once("close", () => setImmediate(finish));
      return http._getPatchIncomingRequestFunction(scheme)(emit).apply(server, args);
    },
  };
};
