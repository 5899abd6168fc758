// A catalog in Express, whose route spends its time in several functions. `audit` costs what EXTRA says.
// It allocates nothing: a little more garbage can tip V8's collector into a dearer mode.
const express = require("express");
const EXTRA = 0;
const rows = Array.from({ length: 2500 }, (_, n) => [n, `Item number ${(n * 7919) % 1000}`, (n * 37) % 5000, `["a","${n % 9}"]`]);
let audited = 0;

function load() {
  return rows.map(([id, name, cents, tags]) => ({ id, name, cents, tags: JSON.parse(tags) }));
}

function price(items) {
  for (const item of items) item.price = ((item.cents * 1.19) / 100).toFixed(2);
}

function link(items) {
  for (const item of items) item.url = "/items/" + item.name.toLowerCase().split(" ").join("-");
}

function audit(items) {
  for (let number = 0; number < EXTRA; number++) {
    const { url } = items[number % items.length];
    for (let at = 0; at < 250; at++) audited = (audited * 31 + url.charCodeAt(at % url.length)) % 65521;
  }
}

express()
  .get("/items", (request, response) => {
    const found = load();
    price(found);
    link(found);
    audit(found);
    response.json(found.sort((a, b) => (a.name < b.name ? -1 : 1)));
  })
  .listen(process.env.PORT);
