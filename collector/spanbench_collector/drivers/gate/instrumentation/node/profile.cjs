// Runs V8's profiler from the first request that asks for it until such requests stop, and then sends its stacks.
"use strict";
const { Session } = require("inspector");

const QUIET_MS = 500;
const NO_WORK = new Set(["(idle)", "(program)"]);
let session, timer;
let open = 0;

const pathOf = (url) => (url.startsWith("file:") ? require("url").fileURLToPath(url) : url);

function stacksOf({ nodes, samples }) {
  const [byId, counts, stacks] = [new Map(nodes.map((node) => [node.id, node])), new Map(), []];
  for (const id of samples) counts.set(id, (counts.get(id) ?? 0) + 1);
  const waiting = nodes[0].children.map((id) => [id, []]);
  for (const [id, above] of waiting) {
    const { callFrame, children = [] } = byId.get(id);
    const frames = [...above, [callFrame.functionName || "(anonymous)", pathOf(callFrame.url), callFrame.lineNumber + 1]];
    const isOurs = frames.some(([, file]) => file === "node:inspector");
    if (counts.has(id) && !NO_WORK.has(callFrame.functionName) && !isOurs) stacks.push([frames, counts.get(id)]);
    waiting.push(...children.map((child) => [child, frames]));
  }
  return stacks;
}

module.exports = function (response, tell) {
  clearTimeout(timer);
  if (!session) {
    (session = new Session()).connect();
    session.post("Profiler.enable");
    session.post("Profiler.start");
  }
  open++;
  response.once("close", () => {
    if (--open > 0) return;
    timer = setTimeout(() => {
      session.post("Profiler.stop", (error, result) => error || tell({ stacks: stacksOf(result.profile) }));
      session = session.disconnect();
    }, QUIET_MS);
  });
};
