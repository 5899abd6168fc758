// Express with no tracing. Each route does one thing three times, in one of the ways that there are.
import { get } from "node:http";
import express from "express";
import pg from "pg";

const app = express();
const pool = new pg.Pool({ max: 1 });

app.get("/", (request, response) => response.json({ customized: globalThis.customized }));

app.get("/pool", async (request, response) => {
  const rows = await Promise.all([1, 2, 3].map((n) => pool.query("SELECT $1::int", [n]))); // pool
  response.json(rows.length);
});

app.get("/client", async (request, response) => {
  const client = await pool.connect();
  await client.query("BEGIN");
  for (const n of [1, 2, 3]) await client.query("SELECT $1::int", [n]); // client
  client.query("COMMIT", () => response.json(client.release()));
});

app.get("/calls", async (request, response) => {
  const url = `http://127.0.0.1:${process.env.PORT}/`;
  for (const _ of [1, 2]) await (await fetch(url)).text();
  get(url, (reply) => reply.resume().on("end", () => response.end()));
});

app.listen(process.env.PORT, "127.0.0.1");
