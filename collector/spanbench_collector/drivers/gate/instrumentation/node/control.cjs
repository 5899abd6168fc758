// Answers the gate on a port of its own. A connection sends one letter, and gets JSON once it has closed its half.
"use strict";
const NO_WORK = new Set(["(idle)", "(program)"]);

const pathOf = (url) => (url.startsWith("file:") ? require("url").fileURLToPath(url) : url);

function stacksOf({ nodes, samples }) {
  const [byId, counts, stacks] = [new Map(nodes.map((node) => [node.id, node])), new Map(), []];
  for (const id of samples) counts.set(id, (counts.get(id) ?? 0) + 1);
  const waiting = nodes[0].children.map((id) => [id, []]);
  for (const [id, above] of waiting) {
    const { callFrame, children = [] } = byId.get(id);
    const { functionName, url, lineNumber } = callFrame;
    if (url === "node:inspector" || NO_WORK.has(functionName)) continue;
    const frames = [...above, [functionName || "(anonymous)", pathOf(url), lineNumber + 1]];
    if (counts.has(id)) stacks.push([frames, counts.get(id)]);
    waiting.push(...children.map((child) => [child, frames]));
  }
  return stacks;
}

// Each begins its work, and gives the function that ends it.
const ORDERS = {
  m: (session) => (answer) =>
    session.post("HeapProfiler.collectGarbage", () => {
      const { heapUsed, external } = process.memoryUsage();
      answer(heapUsed + external);
    }),
  p(session) {
    session.post("Profiler.enable");
    session.post("Profiler.start");
    return (answer) => session.post("Profiler.stop", (error, result) => answer(error ? [] : stacksOf(result.profile)));
  },
};

function serve(socket) {
  socket.on("error", () => {});
  socket.once("data", (order) => {
    if (!Object.hasOwn(ORDERS, String(order))) return socket.destroy();
    const session = new (require("inspector").Session)();
    session.connect();
    const end = ORDERS[order](session);
    socket.once("end", () => end((value) => socket.end(JSON.stringify(value))));
    socket.once("close", () => session.disconnect());
  });
}

module.exports = function (tell) {
  if (!process.features.inspector || !require("worker_threads").isMainThread) return;
  const server = require("net").createServer({ allowHalfOpen: true }, serve).on("error", () => {});
  server.unref().listen({ host: "127.0.0.1", port: 0, exclusive: true }, () => {
    tell({ control: [process.pid, server.address().port] });
  });
};
