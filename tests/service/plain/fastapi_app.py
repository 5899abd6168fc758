"""FastAPI with no tracing. Each route does one thing three times, in one of the ways that there are."""

from contextlib import asynccontextmanager

import aiohttp
import aiosqlite
import asyncpg
import httpx
import psycopg
from fastapi import FastAPI, Request


@asynccontextmanager
async def lifespan(app):
    async with asyncpg.create_pool(min_size=1) as pool, aiosqlite.connect(":memory:") as lite:  # noqa: SIM117
        async with aiohttp.ClientSession() as session, httpx.AsyncClient() as client:
            yield {"pool": pool, "lite": lite, "session": session, "client": client}


app = FastAPI(lifespan=lifespan)


@app.get("/")
def ready():
    return ""


@app.get("/asyncpg")
async def by_asyncpg(request: Request):
    return [await request.state.pool.fetchval("SELECT $1::int", n) for n in range(3)]  # asyncpg


@app.get("/prepared")
async def prepared(request: Request):
    async with request.state.pool.acquire() as connection, connection.transaction():
        statement = await connection.prepare("SELECT generate_series(1, 200)")
        rows = [await statement.fetch() for _ in range(2)]  # prepared
        return len(rows) + len([row async for row in statement.cursor()])


@app.get("/psycopg")
async def by_psycopg():
    async with await psycopg.AsyncConnection.connect() as connection:
        for n in range(3):
            await connection.execute("SELECT %s", [n])  # psycopg


@app.get("/aiosqlite")
async def by_aiosqlite(request: Request):
    for n in range(3):
        await request.state.lite.execute("SELECT ?", [n])  # aiosqlite


@app.get("/calls")
async def calls(request: Request):
    for client in (request.state.session, request.state.session, request.state.client):
        await client.get(str(request.base_url))
