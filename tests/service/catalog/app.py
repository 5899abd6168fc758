"""A catalog in Flask, whose route spends its time in several functions. `audit` costs what EXTRA says."""

import json
import os
import sqlite3

from flask import Flask

EXTRA = 0
app = Flask(__name__)
database = sqlite3.connect(":memory:", check_same_thread=False)
database.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, cents INTEGER, tags TEXT)")
rows = [
    (n, f"Item number {n * 7919 % 1000}", n * 37 % 5000, json.dumps(["a", str(n % 9)])) for n in range(1000)
]
database.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", rows)


def load():
    found = database.execute("SELECT * FROM items")
    return [
        {"id": id, "name": name, "cents": cents, "tags": json.loads(tags)} for id, name, cents, tags in found
    ]


def price(items):
    for item in items:
        item["price"] = f"{item['cents'] * 1.19 / 100:,.2f}"


def link(items):
    for item in items:
        item["url"] = "/items/" + "-".join(word.lower() for word in item["name"].split())


def audit(items):
    for number in range(EXTRA):
        item = items[number % len(items)]
        sorted(f"{key}={value}" for key, value in item.items())


@app.get("/items")
def items():
    found = load()
    price(found)
    link(found)
    audit(found)
    return sorted(found, key=lambda item: item["name"])


app.run(port=int(os.environ["PORT"]))
